//! The contract with a backend: a new one needs no edit to the core, and no safe one can break it.

#[path = "../../parallel/tests/common/process.rs"]
mod process;

use parallel_core::{Backend, Helper, Lending, Manager, Pool, Spawner};
use parallel_core::{for_each, join, map, reduce, scope, set_threads};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

/// The shared pool belongs to the process, so each backend needs its own.
fn alone(test: impl FnOnce()) {
    process::in_own_process(Duration::from_secs(120), test);
}

/// A whole backend: plain threads that take helpers from a channel until it is dropped.
struct Plain {
    spawner: Spawner,
    started: Mutex<usize>,
    sender: mpsc::Sender<Helper>,
    receiver: Arc<Mutex<mpsc::Receiver<Helper>>>,
}

impl Backend for Plain {
    const NAME: &str = "plain";
    const LENDING: Lending = Lending::Pool;

    fn pool(_: usize, spawner: Spawner) -> Option<Arc<dyn Pool>> {
        let (sender, receiver) = mpsc::channel();
        let receiver = Arc::new(Mutex::new(receiver));
        Some(Arc::new(Self { spawner, started: Mutex::new(0), sender, receiver }))
    }
}

impl Pool for Plain {
    fn grow(&self, threads: usize) -> bool {
        let mut started = self.started.lock().unwrap();
        while *started < threads {
            let receiver = Arc::clone(&self.receiver);
            let next = move || receiver.lock().unwrap().recv().ok();
            let main = || std::iter::from_fn(next).for_each(Helper::run);
            if self.spawner.spawn(*started, main).is_err() {
                return false;
            }
            *started += 1;
        }
        true
    }

    fn lend(&self, helper: Helper) {
        self.sender.send(helper).unwrap();
    }
}

#[test]
fn a_new_backend_runs_loops_joins_and_scopes_in_parallel_and_its_threads_end() {
    alone(|| {
        set_threads::<Plain>(4).unwrap();
        let all_four = Barrier::new(4);
        let meet = || _ = all_four.wait();
        for_each::<Plain, _>(0..4, |_| meet());
        let pair = || join::<Plain, _, _>(meet, meet);
        join::<Plain, _, _>(pair, pair);
        scope::<Plain, _>(|scope| (0..4).for_each(|_| scope.spawn(|_| meet())));
        check_mixes::<Plain>();
        assert_eq!(Manager::<Plain>::shared().blocking_terminate(None).unwrap().joined, 3);
    });
}

/// The numbers of `range` in order, through a random tree of every construct.
fn mix<B: Backend>(range: Range<usize>, seed: u64) -> Vec<usize> {
    let mut rng = fastrand::Rng::with_seed(seed);
    if range.len() <= 2 {
        // Long enough to be worth sharing.
        if rng.u8(..16) == 0 {
            thread::sleep(Duration::from_micros(200));
        }
        return range.collect();
    }
    let size = range.len().div_ceil(rng.usize(2..40));
    let (count, seed) = (range.len().div_ceil(size), rng.u64(..));
    let piece = |index: usize| {
        let start = range.start + index * size;
        mix::<B>(start..range.end.min(start + size), seed ^ index as u64)
    };
    let pieces = |indices: Range<usize>| indices.flat_map(piece).collect::<Vec<_>>();
    let cells: Vec<OnceLock<Vec<usize>>> = vec![OnceLock::new(); count];
    let fill = |index: usize| cells[index].set(piece(index)).expect("a piece runs once");
    match rng.u8(..5) {
        0 => return map::<B, _, _>(0..count, piece).concat(),
        1 => return reduce::<B, _, _>(0..count, pieces, |a, b| [a, b].concat()).unwrap(),
        2 => _ = join::<B, _, _>(|| fill(0), || (1..count).for_each(fill)),
        3 => scope::<B, _>(|scope| {
            scope.spawn(|scope| (1..count).for_each(|index| scope.spawn(move |_| fill(index))));
            fill(0);
        }),
        _ => for_each::<B, _>(0..count, fill),
    }
    cells.into_iter().flat_map(|cell| cell.into_inner().expect("every piece runs")).collect()
}

fn check_mixes<B: Backend>() {
    for seed in 0..40 {
        let len = fastrand::Rng::with_seed(seed).usize(..400);
        assert_eq!(mix::<B>(0..len, seed), Vec::from_iter(0..len), "seed {seed}");
    }
    // A loop that is known to be short takes another path.
    for len in [2, 10, 100, 1000] {
        for call in 0..200 {
            let numbers = map::<B, _, _>(0..len, |index| index + call);
            assert!(numbers.into_iter().eq(call..len + call), "call {call} of {len} items");
        }
    }
}

type Lead<'a> = &'a mut dyn FnMut();
type Help<'a> = &'a (dyn Fn(usize) + Sync);

/// What a backend does in place of one of its duties.
#[derive(Clone, Copy)]
enum Lie {
    Threads(fn() -> usize),
    NoPool,
    Grow(fn() -> bool),
    Lend(fn(Helper)),
    Team(fn(Lead, Help)),
}

static LIE: OnceLock<Lie> = OnceLock::new();
static TOLD: AtomicUsize = AtomicUsize::new(0);

/// The lie, if it is one that `is` picks.
fn lie<T>(is: impl FnOnce(Lie) -> Option<T>) -> Option<T> {
    is(*LIE.get()?).inspect(|_| _ = TOLD.fetch_add(1, SeqCst))
}

/// Lends a whole `TEAM`, or from a pool that makes a thread for each helper.
struct Liar<const TEAM: bool>;

impl<const TEAM: bool> Backend for Liar<TEAM> {
    const NAME: &str = "liar";
    const LENDING: Lending = if TEAM { Lending::Team } else { Lending::Pool };

    fn threads() -> Option<usize> {
        lie(|lie| if let Lie::Threads(threads) = lie { Some(threads()) } else { None })
    }

    fn pool(_: usize, _: Spawner) -> Option<Arc<dyn Pool>> {
        let refused = lie(|lie| matches!(lie, Lie::NoPool).then_some(()));
        refused.is_none().then(|| Arc::new(Self) as _)
    }

    fn team(threads: usize, lead: Lead, help: Help) {
        match lie(|lie| if let Lie::Team(team) = lie { Some(team) } else { None }) {
            Some(team) => team(lead, help),
            None => beside(1..threads.min(4), help, lead),
        }
    }
}

impl<const TEAM: bool> Pool for Liar<TEAM> {
    fn grow(&self, _: usize) -> bool {
        lie(|lie| if let Lie::Grow(grow) = lie { Some(grow()) } else { None }).unwrap_or(true)
    }

    fn lend(&self, helper: Helper) {
        match lie(|lie| if let Lie::Lend(lend) = lie { Some(lend) } else { None }) {
            Some(lend) => lend(helper),
            None => _ = thread::spawn(|| helper.run()),
        }
    }
}

/// Runs `help` on a thread for each of `indices`, and `caller` meanwhile.
fn beside(indices: impl IntoIterator<Item = usize>, help: Help, caller: impl FnOnce()) {
    thread::scope(|scope| {
        indices.into_iter().for_each(|index| _ = scope.spawn(move || help(index)));
        caller();
    });
}

/// Checks results with the thread count left to the backend, and then with one that is set.
fn survives<const TEAM: bool>(lie: Lie) {
    alone(|| {
        LIE.get_or_init(|| lie);
        for threads in [0, 4] {
            set_threads::<Liar<TEAM>>(threads).unwrap();
            check_mixes::<Liar<TEAM>>();
        }
        assert_ne!(TOLD.load(SeqCst), 0, "the lie was never told");
    });
}

/// A module with a test for each lie.
macro_rules! lies {
    ($module:ident, $team:literal, { $($name:ident: $lie:expr,)* }) => {
        mod $module {
            use super::{Lie::*, *};
            $(
                #[test]
                fn $name() {
                    survives::<$team>($lie);
                }
            )*
        }
    };
}

fn changing_count() -> usize {
    [3, 0, 64, 1, usize::MAX, 2, 7][TOLD.load(SeqCst) % 7]
}

static HELD: Mutex<Option<Helper>> = Mutex::new(None);

lies!(a_pool_that, false, {
    has_no_threads: Threads(|| 0),
    has_countless_threads: Threads(|| usize::MAX),
    changes_its_count: Threads(changing_count),
    cannot_be_made: NoPool,
    never_grows: Grow(|| false),
    grows_at_times: Grow(|| TOLD.load(SeqCst) % 2 == 1),
    grows_without_threads_and_drops_helpers: Lend(drop),
    grows_without_threads_and_leaks_helpers: Lend(std::mem::forget),
    runs_helpers_inline: Lend(Helper::run),
    waits_for_its_helpers: Lend(|helper| thread::spawn(|| helper.run()).join().unwrap()),
    delays_helpers: Lend(|helper| {
        thread::spawn(|| {
            thread::sleep(Duration::from_millis(3));
            helper.run();
        });
    }),
    holds_each_helper_until_the_next: Lend(|helper| {
        let earlier = HELD.lock().unwrap().replace(helper);
        thread::spawn(|| earlier.map(Helper::run));
    }),
});

lies!(a_team_that, true, {
    has_no_threads: Threads(|| 0),
    has_countless_threads: Threads(|| usize::MAX),
    changes_its_count: Threads(changing_count),
    does_nothing: Team(|_, _| ()),
    only_leads: Team(|lead, _| lead()),
    only_helps: Team(|_, help| beside(1..4, help, || ())),
    leads_twice: Team(|lead, help| beside(1..4, help, || (0..2).for_each(|_| lead()))),
    helps_with_any_index: Team(|lead, help| beside([0, 4, 1000, usize::MAX], help, lead)),
    helps_with_one_index_on_many_threads: Team(|lead, help| beside([1; 6], help, lead)),
    helps_repeatedly: Team(|lead, help| beside(1..4, &|i| (0..3).for_each(|_| help(i)), lead)),
    helps_on_the_caller_first: Team(|lead, help| {
        (0..4).for_each(help);
        lead();
    }),
    helps_on_the_caller_last: Team(|lead, help| {
        lead();
        (0..4).for_each(help);
    }),
    joins_its_helpers_before_it_leads: Team(|lead, help| {
        beside(1..4, help, || ());
        lead();
    }),
    starts_its_helpers_after_it_leads: Team(|lead, help| {
        lead();
        beside(1..4, help, || ());
    }),
});
