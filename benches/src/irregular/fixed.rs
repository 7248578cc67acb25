//! Workloads that are the same for every seed.

use super::History::*;
use super::Layer::*;
use super::{Irregular, Layer, Split, Threads};
use crate::profile::Shape::{Clump, Even};

const TWO: Threads = (2, false);
const SIXTEEN: Threads = (16, true);
const SIXTY_FOUR: Threads = (64, true);

/// Work whose items cost `micros` each.
fn even(threads: Threads, layers: &[Layer], micros: f64) -> Irregular {
    let mut work = Irregular::new(threads, layers, 0.0, Even);
    work.costs.micros = micros * work.costs.len as f64;
    work
}

/// Inputs that defeat a scheduler that hides work, trusts history or shares a lock.
pub fn fixed() -> Vec<Irregular> {
    let stale = |calls| even(SIXTY_FOUR, &[Loop(1024)], 500.0).with(AfterCheap(calls, 4.0));
    let rare = |threads| {
        Irregular::new(threads, &[Loop(256)], 64e3, Clump { at: 1.0, count: 128 }).with(Rare)
    };
    let clump = |at| Irregular::new(SIXTEEN, &[Loop(10_000)], 64e3, Clump { at, count: 64 });
    let deep = even(TWO, &[BeneathScopes(100), Loop(100)], 1e3);
    let long = even(SIXTEEN, &[Loop(3200)], 1e3);
    vec![
        stale(50),
        stale(400),
        stale(3000),
        rare(SIXTEEN),
        rare(TWO),
        clump(0.0),
        clump(0.3),
        clump(1.0),
        even(SIXTEEN, &[Joins(128, Split::RestFirst)], 1e3),
        even(SIXTY_FOUR, &[Joins(1024, Split::Percent(90))], 1e3),
        even(TWO, &[BeneathJoins(12), Pipe(100)], 50.0),
        even(TWO, &[Queens], 0.0),
        deep.clone(),
        deep.with(InTask),
        long.clone().with(Terminated),
        long.with(Narrowed),
        even(TWO, &[Loop(100)], 0.0).with(NewCallers(500)),
    ]
}

/// Scopes whose tasks take 0.1 µs.
pub fn tiny_tasks(threads: usize) -> [Irregular; 2] {
    [Flood(10_000), Tasks(10_000, Split::Percent(50))]
        .map(|layer| even((threads, false), &[layer], 0.1).with(Fine))
}
