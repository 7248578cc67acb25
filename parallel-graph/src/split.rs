//! Groups nodes into few stages, each within one lane, with no cycle among the stages.
//!
//! A stage is opened for one lane and takes every node of that lane whose sources are all placed,
//! until none is left. So a stage reads only from earlier ones. Taking a ready node can never cost
//! a stage later, which leaves only the order of the lanes to choose. With two lanes they
//! alternate, and trying both as the first gives the fewest stages possible. With more, finding
//! the best order is NP-hard (it is the shortest common supersequence), and the next lane is the
//! one whose ready nodes have the most lane changes still ahead of them.

/// Node `to` reads from the earlier node `from`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub from: usize,
    pub to: usize,
    /// Whether they must be in different stages even within a lane.
    pub cut: bool,
}

/// Returns the stage of each node.
pub(crate) fn split(lanes: &[usize], edges: &[Edge]) -> Vec<usize> {
    let mut dag = Dag {
        lanes,
        readers: vec![Vec::new(); lanes.len()],
        sources: vec![0; lanes.len()],
        changes_ahead: vec![0; lanes.len()],
    };
    for &edge in edges {
        dag.readers[edge.from].push(edge);
        dag.sources[edge.to] += 1;
    }
    for node in (0..lanes.len()).rev() {
        let through =
            |e: &Edge| dag.changes_ahead[e.to] + usize::from(e.cut || lanes[e.to] != lanes[node]);
        dag.changes_ahead[node] = dag.readers[node].iter().map(through).max().unwrap_or(0);
    }
    let lane_count = lanes.iter().max().map_or(0, |lane| lane + 1);
    let used = (0..lane_count).filter(|lane| lanes.contains(lane));
    let tries = used.map(|first| dag.stages(lane_count, first));
    tries.min_by_key(|stages| stages.iter().max().copied()).unwrap_or_default()
}

struct Dag<'a> {
    lanes: &'a [usize],
    readers: Vec<Vec<Edge>>,
    sources: Vec<usize>,
    changes_ahead: Vec<usize>,
}

/// The nodes of one lane that could be placed now.
#[derive(Clone, Default)]
struct Ready {
    nodes: Vec<usize>,
    /// The most lane changes ahead of any of them; `None` when there are none.
    urgency: Option<usize>,
}

impl Dag<'_> {
    fn stages(&self, lane_count: usize, first: usize) -> Vec<usize> {
        let offer = |ready: &mut [Ready], node: usize| {
            let lane = &mut ready[self.lanes[node]];
            lane.nodes.push(node);
            lane.urgency = lane.urgency.max(Some(self.changes_ahead[node]));
        };
        let mut waits = self.sources.clone();
        let mut ready = vec![Ready::default(); lane_count];
        for node in (0..waits.len()).filter(|&node| waits[node] == 0) {
            offer(&mut ready, node);
        }
        let mut stages = vec![0; waits.len()];
        for stage in 0.. {
            let open = (0..lane_count).filter(|&lane| ready[lane].urgency.is_some());
            let rank = |&lane: &usize| (stage == 0 && lane == first, ready[lane].urgency);
            let Some(lane) = open.max_by_key(rank) else {
                break;
            };
            let mut follow = |ready: &mut [Ready], edge: &Edge| {
                waits[edge.to] -= 1;
                if waits[edge.to] == 0 {
                    offer(ready, edge.to);
                }
            };
            let mut cuts = Vec::new();
            while let Some(node) = ready[lane].nodes.pop() {
                stages[node] = stage;
                for edge in &self.readers[node] {
                    if edge.cut { cuts.push(edge) } else { follow(&mut ready, edge) }
                }
            }
            ready[lane].urgency = None;
            cuts.into_iter().for_each(|edge| follow(&mut ready, edge));
        }
        stages
    }
}

#[cfg(test)]
mod tests {
    use super::{Edge, split};

    /// Whether some assignment to `count` stages keeps lanes apart and edges pointing forward.
    fn fits(lanes: &[usize], edges: &[Edge], count: usize) -> bool {
        let mut assignments = (0..count.pow(lanes.len() as u32)).map(|code| {
            let stage = |node| code / count.pow(node as u32) % count;
            (0..lanes.len()).map(stage).collect::<Vec<_>>()
        });
        assignments.any(|stages| is_valid(lanes, edges, &stages))
    }

    fn is_valid(lanes: &[usize], edges: &[Edge], stages: &[usize]) -> bool {
        let pure = |a: usize| (0..a).all(|b| stages[a] != stages[b] || lanes[a] == lanes[b]);
        edges.iter().all(|e| stages[e.from] + usize::from(e.cut) <= stages[e.to])
            && (0..lanes.len()).all(pure)
    }

    #[test]
    fn splits_are_acyclic_and_minimal_for_two_lanes() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (len, lane_count) = (rng.usize(1..7), rng.usize(2..5));
            let lanes: Vec<_> = (0..len).map(|_| rng.usize(..lane_count)).collect();
            let pairs = (0..len).flat_map(|to| (0..to).map(move |from| (from, to)));
            let cuts = lane_count > 2;
            let edge =
                |(from, to)| (rng.f32() < 0.4).then(|| Edge { from, to, cut: cuts && rng.bool() });
            let edges: Vec<_> = pairs.filter_map(edge).collect();
            let stages = split(&lanes, &edges);
            assert!(is_valid(&lanes, &edges, &stages), "{lanes:?} {edges:?}");
            let last = *stages.iter().max().unwrap();
            assert!((0..last).all(|stage| stages.contains(&stage)));
            assert!(lane_count > 2 || !fits(&lanes, &edges, last), "{lanes:?} {edges:?}");
        }
    }
}
