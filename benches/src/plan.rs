//! The rows of the comparison.

use std::fmt;
use std::num::NonZero;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::irregular::{self, Irregular};
use crate::profile::Profile;
use crate::profile::Shape::{Even, Falling, Heavy, Rising, Scattered};
use crate::work::Work::{self, *};

/// What the rows depend on.
#[derive(Clone, Debug, clap::Args)]
pub struct Plan {
    /// Threads for every runtime
    #[arg(long, default_value_t = thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN))]
    pub threads: NonZero<usize>,
    /// Seed of the random rows
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// A Matrix Market file for the solver; may be repeated
    #[arg(long, value_name = "FILE")]
    pub matrix: Vec<PathBuf>,
}

/// A group of rows with the same targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Up to 50 µs of work.
    Fine,
    /// More than that, or a cost that changes from call to call.
    Medium,
    /// Milliseconds on every thread.
    Large,
    /// Most of the work in few items.
    Skewed,
    /// The cores or the threads have something else to do.
    Shared,
    /// The threads have had time to fall asleep.
    Cold,
    /// Not a time, but the CPU used after the last loop.
    Idle,
    /// Conjugate gradients, whole.
    Solve,
    /// A tree of `join`s.
    Join,
    /// A `scope` of very short tasks.
    Scope,
    /// Work that cannot be predicted.
    Irregular,
    /// Not a time, but the share of a core that tiny loops use, with sleeps between them.
    Trickle,
    /// The same work on 1, 2, 4, … threads.
    Sweep,
}

impl Class {
    /// Whether each row needs a process of its own, in which no call site has a history yet.
    pub fn is_isolated(self) -> bool {
        matches!(self, Self::Scope | Self::Irregular | Self::Trickle)
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What goes on around the timed work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// Nothing: it runs back to back.
    Alone,
    /// The caller computes for this long, untimed, before each run.
    Gap(Duration),
    /// Many tiny loops, untimed, come before each run.
    AfterTiny,
    /// The caller sleeps, untimed, before each run.
    AfterSleep,
    /// This many threads run it at once.
    Callers(usize),
    /// Another thread keeps a core busy.
    Hogged,
    /// The runtime has four times the threads.
    Crowded,
    /// The CPU that the process uses afterwards is measured instead.
    Idle,
    /// The caller sleeps this long before each run, and the process's share of a core is measured.
    Trickle(Duration),
}

/// What a row times.
#[derive(Clone, Debug)]
pub enum Task {
    /// Loops.
    Loop(Work),
    /// The sum of a tree with this many levels.
    Tree(u32),
    /// Loops, joins and scopes, with their own setting.
    Irregular(Irregular),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loop(work) => write!(f, "{work}"),
            Self::Tree(levels) => write!(f, "tree of {}", (1 << levels) - 1),
            Self::Irregular(work) => write!(f, "{work}"),
        }
    }
}

/// One line of the table.
#[derive(Clone, Debug)]
pub struct Row {
    /// Which targets apply.
    pub class: Class,
    /// What is timed.
    pub task: Task,
    /// What goes on around it.
    pub setting: Setting,
    /// The threads that the runtime gets.
    pub threads: usize,
    /// Whether it was drawn from the seed.
    pub random: bool,
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.class)?;
        if self.random {
            write!(f, "random ")?;
        }
        write!(f, "{}", self.task)?;
        match self.setting {
            _ if self.class == Class::Sweep => write!(f, ", on {}", self.threads),
            Setting::Alone | Setting::AfterSleep | Setting::Idle => Ok(()),
            Setting::Gap(gap) | Setting::Trickle(gap) => write!(f, ", gaps of {gap:?}"),
            Setting::AfterTiny => write!(f, ", after tiny loops"),
            Setting::Callers(callers) => write!(f, ", {callers} callers"),
            Setting::Hogged => write!(f, ", a core hogged"),
            Setting::Crowded => write!(f, ", {} threads", self.threads),
        }
    }
}

impl Plan {
    /// Every row, class by class.
    pub fn rows(&self) -> Vec<Row> {
        let threads = self.threads.get();
        let row = |class, setting, task| Row {
            class,
            task,
            setting,
            threads: threads * if setting == Setting::Crowded { 4 } else { 1 },
            random: false,
        };
        let mut rows = Vec::new();
        let mut add = |class, setting, works: &[Work]| {
            rows.extend(works.iter().map(|work| row(class, setting, Task::Loop(work.clone()))));
        };
        let mut random = Rng::with_seed(self.seed);
        let even = |len, micros| Profile::new(len, micros, Even);
        // Sizes that should keep every thread busy grow with the machine.
        let scale = threads.div_ceil(2);
        let (short, long) =
            (Blocks(even(64, 15.0)), Blocks(even(256 * scale, 400.0 * scale as f64)));

        add(Class::Fine, Setting::Alone, &fine());
        add(Class::Medium, Setting::Alone, &medium(&mut random));
        add(Class::Large, Setting::Alone, &large(scale));
        add(Class::Skewed, Setting::Alone, &skewed(scale));
        add(
            Class::Skewed,
            Setting::AfterTiny,
            &[200.0, 2000.0].map(|micros| Items(even(2, micros))),
        );
        for setting in [
            Setting::Gap(Duration::from_micros(50)),
            Setting::Gap(Duration::from_millis(1)),
            Setting::Callers(2),
            Setting::Callers(4),
            Setting::Hogged,
            Setting::Crowded,
        ] {
            add(Class::Shared, setting, &[short.clone(), long.clone()]);
        }
        add(Class::Cold, Setting::AfterSleep, &[short, long.clone(), Items(even(2, 2000.0))]);
        add(Class::Idle, Setting::Idle, &[long]);
        add(Class::Solve, Setting::Alone, &[Poisson(24), Poisson(64), Poisson(128)]);
        for gap in [50, 150, 500].map(Duration::from_micros) {
            add(Class::Trickle, Setting::Trickle(gap), &[100, 2].map(|len| Items(even(len, 0.0))));
        }
        for path in &self.matrix {
            add(Class::Solve, Setting::Alone, &[Solve(path.clone())]);
        }
        rows.extend([10, 17].map(|levels| row(Class::Join, Setting::Alone, Task::Tree(levels))));

        for (class, micros) in [(Class::Fine, 1.0..=40.0), (Class::Medium, 50.0..=1500.0)] {
            for form in [Items, Blocks, Reduce].repeat(2) {
                let task = Task::Loop(form(Profile::random(&mut random, micros.clone())));
                rows.push(Row { random: true, ..row(class, Setting::Alone, task) });
            }
        }

        let mut add = |class, random, works: &[Irregular]| {
            rows.extend(works.iter().map(|work| {
                let task = Task::Irregular(work.clone());
                Row { threads: work.threads, random, ..row(class, Setting::Alone, task) }
            }));
        };
        add(Class::Scope, false, &irregular::tiny_tasks(threads));
        add(Class::Irregular, false, &irregular::fixed());
        add(Class::Irregular, true, &irregular::random(self.seed, threads));

        let powers = (0..).map(|power| 1 << power).take_while(|&count| count < threads);
        for threads in powers.chain([threads]) {
            let row = |task| Row { threads, ..row(Class::Sweep, Setting::Alone, task) };
            rows.extend(sweep(scale).map(row));
        }
        rows.sort_by_key(|row| row.class as u8);
        rows
    }
}

fn fine() -> Vec<Work> {
    let p = Profile::new;
    vec![
        Empty(1024),
        Items(p(2, 0.0, Even)),
        Items(p(16, 1.0, Even)),
        Items(p(64, 4.0, Even)),
        Items(p(256, 15.0, Even)),
        Items(p(2, 30.0, Even)),
        Items(p(64, 30.0, Rising)),
        Blocks(p(64, 1.0, Even)),
        Blocks(p(64, 4.0, Even)),
        Blocks(p(256, 40.0, Even)),
        Blocks(p(64, 8.0, Falling)),
        Blocks(p(256, 30.0, Scattered(1))),
        Reduce(p(64, 4.0, Even)),
        Reduce(p(256, 30.0, Rising)),
        Nested(8, p(16, 1.0, Even)),
        Nested(3, p(64, 13.0, Even)),
        Axpy(1 << 10),
        Axpy(1 << 14),
        Axpy(1 << 17),
        Dot(1 << 10),
        Dot(1 << 14),
        Dot(1 << 17),
        Softmax(4),
        Softmax(32),
        LayerNorm(8),
        LayerNorm(128),
        Stencil(64),
        Stencil(256),
        Products(8),
        Products(64),
        Sparse(256),
        Sparse(2048),
    ]
}

fn medium(random: &mut Rng) -> Vec<Work> {
    // The loops are equally long, so that nothing but running one tells what it costs.
    let costing = |micros| Profile::new(64, micros, Even);
    let mut rare = vec![costing(0.5); 31];
    rare.push(costing(500.0));
    let mixed = (0..16).map(|_| Profile { len: 64, ..Profile::random(random, 0.3..=300.0) });
    vec![
        Changing("1 µs then 100 µs", vec![costing(1.0), costing(100.0)]),
        Changing("tiny but for one of 500 µs", rare),
        Changing("random costs", mixed.collect()),
        Items(Profile::new(1024, 200.0, Even)),
        Nested(5, costing(100.0)),
        Softmax(256),
        Stencil(1024),
        Sparse(1 << 14),
    ]
}

fn large(scale: usize) -> Vec<Work> {
    let even = |len| Profile::new(len * scale, 4000.0 * scale as f64, Even);
    let memory = scale.min(8);
    vec![
        Items(even(256)),
        Blocks(even(4096)),
        Reduce(even(4096)),
        Softmax(2048 * scale),
        Products(4096 * memory),
        Axpy(memory << 23),
        Dot(memory << 23),
        LayerNorm(memory << 14),
        Stencil(2048 * memory.isqrt()),
        Sparse(memory << 17),
    ]
}

fn sweep(scale: usize) -> impl Iterator<Item = Task> {
    let loops = [
        Blocks(Profile::new(256, 40.0, Even)),
        Softmax(2048),
        Stencil(2048),
        Items(Profile::new(512 * scale, 1000.0 * scale as f64, Rising)),
        Poisson(128),
    ];
    loops.into_iter().map(Task::Loop).chain([Task::Tree(17)])
}

fn skewed(scale: usize) -> Vec<Work> {
    let heavy = |len, micros: f64, at| {
        Profile::new(len * scale, micros * scale as f64, Heavy { at, share: 0.125 })
    };
    let at = |at| [Items(heavy(256, 120.0, at)), Blocks(heavy(4096, 1500.0, at))];
    let mut works = [0.0, 0.5, 1.0].map(at).concat();
    works.push(Reduce(heavy(1024, 400.0, 0.0)));
    works
}
