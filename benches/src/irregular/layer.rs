//! The ways of spreading items over threads, and their nesting.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use crate::runtime::Fork;

/// The side of the board of [`Layer::Queens`], and its number of solutions.
const QUEENS: (u32, usize) = (12, 14_200);

/// A construct that runs each of its children once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// `for_each` over this many.
    Loop(usize),
    /// Joins down to this many leaves.
    Joins(usize, Split),
    /// A scope whose body spawns this many tasks.
    Flood(usize),
    /// A scope whose tasks spawn two more each, down to this many leaves.
    Tasks(usize, Split),
    /// A scope with a task for each placement of a queen. The children are the solutions.
    Queens,
    /// `join(producer, consumer)`, each of which runs a child for each of this many messages.
    Pipe(usize),
    /// One child, beneath this many joins whose second half is empty.
    BeneathJoins(usize),
    /// One child, beneath the bodies of this many scopes.
    BeneathScopes(usize),
}

/// How a node divides its leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// The first half gets this percentage.
    Percent(usize),
    /// The first half gets all but one.
    RestFirst,
    /// The first half gets one.
    RestLast,
}

impl Split {
    /// The halves of `leaves`, unless there is only one.
    fn halves(self, leaves: &Range<usize>) -> Option<(Range<usize>, Range<usize>)> {
        let len = Some(leaves.len()).filter(|&len| len > 1)?;
        let first = match self {
            Self::Percent(percent) => (len * percent / 100).clamp(1, len - 1),
            Self::RestFirst => len - 1,
            Self::RestLast => 1,
        };
        Some((leaves.start..leaves.start + first, leaves.start + first..leaves.end))
    }
}

/// Runs `item` on each index below the product of the `layers`' children. The first is outermost.
pub fn run(on: impl Fork, layers: &[Layer], item: &(impl Fn(usize) + Sync)) {
    fn below(on: impl Fork, layers: &[Layer], parent: usize, item: &(impl Fn(usize) + Sync)) {
        let (layer, inner) = layers.split_first().expect("there is a layer");
        let first = parent * layer.children();
        match inner {
            [] => layer.run(on, &|child| item(first + child)),
            _ => layer.run(on, &|child| below(on, inner, first + child, item)),
        }
    }
    below(on, layers, 0, item);
}

impl Layer {
    /// How many children it runs.
    pub fn children(self) -> usize {
        match self {
            Self::Loop(len) | Self::Joins(len, _) | Self::Flood(len) | Self::Tasks(len, _) => len,
            Self::Queens => QUEENS.1,
            Self::Pipe(messages) => 2 * messages,
            Self::BeneathJoins(_) | Self::BeneathScopes(_) => 1,
        }
    }

    fn run(self, on: impl Fork, child: &(impl Fn(usize) + Sync)) {
        match self {
            Self::Loop(len) => on.items(len, child),
            Self::Joins(len, split) => joins(on, 0..len, split, child),
            Self::Flood(len) => on.scope(None, |task, spawn| match task {
                None => (0..len).map(Some).for_each(spawn),
                Some(index) => child(index),
            }),
            Self::Tasks(len, split) => {
                on.scope(0..len, |leaves, spawn| match split.halves(&leaves) {
                    Some(halves) => <[_; 2]>::from(halves).into_iter().for_each(spawn),
                    None => child(leaves.start),
                });
            }
            Self::Queens => queens(on, child),
            Self::Pipe(messages) => pipe(on, messages, child),
            Self::BeneathJoins(0) | Self::BeneathScopes(0) => child(0),
            Self::BeneathJoins(depth) => {
                on.join(|| Self::BeneathJoins(depth - 1).run(on, child), || ());
            }
            Self::BeneathScopes(depth) => {
                on.scope((), |(), _| Self::BeneathScopes(depth - 1).run(on, child));
            }
        }
    }
}

fn joins(on: impl Fork, leaves: Range<usize>, split: Split, child: &(impl Fn(usize) + Sync)) {
    match split.halves(&leaves) {
        Some((a, b)) => on.join(|| joins(on, a, split, child), || joins(on, b, split, child)),
        None => child(leaves.start),
    }
}

fn queens(on: impl Fork, solution: &(impl Fn(usize) + Sync)) {
    const ALL: u32 = (1 << QUEENS.0) - 1;
    let found = AtomicUsize::new(0);
    // The squares of the next row that are attacked along columns and along each diagonal.
    on.scope((0, 0, 0), |(columns, left, right): (u32, u32, u32), spawn| {
        if columns == ALL {
            solution(found.fetch_add(1, Ordering::Relaxed));
        }
        let mut free = ALL & !(columns | left | right);
        while free != 0 {
            let queen = 1 << free.trailing_zeros();
            free ^= queen;
            spawn((columns | queen, (left | queen) << 1, (right | queen) >> 1));
        }
    });
}

fn pipe(on: impl Fork, messages: usize, child: &(impl Fn(usize) + Sync)) {
    let (sender, receiver) = mpsc::sync_channel(4);
    let produce = move || {
        for message in 0..messages {
            child(message);
            sender.send(message).expect("the consumer takes every message");
        }
    };
    on.join(produce, move || receiver.iter().for_each(|message| child(messages + message)));
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loop(len) => write!(f, "loop of {len}"),
            Self::Joins(len, split) => write!(f, "join {split} of {len}"),
            Self::Flood(len) => write!(f, "scope flood of {len}"),
            Self::Tasks(len, split) => write!(f, "scope {split} of {len}"),
            Self::Queens => write!(f, "scope of {} queens", QUEENS.0),
            Self::Pipe(_) => write!(f, "producer and consumer"),
            Self::BeneathJoins(depth) => write!(f, "{depth} joins"),
            Self::BeneathScopes(depth) => write!(f, "{depth} scopes"),
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => write!(f, "tree {percent}:{}", 100 - percent),
            Self::RestFirst => write!(f, "chain (rest, item)"),
            Self::RestLast => write!(f, "chain (item, rest)"),
        }
    }
}
