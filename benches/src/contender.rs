//! The columns of the comparison.

use crate::plan::{Class, Row, Task};

/// A library built from a file in `native/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shim {
    /// The runtime that it calls.
    pub name: &'static str,
    /// Its file in `native/`.
    pub source: &'static str,
    /// The compiler to build it with.
    pub compiler: &'static str,
    /// The flag that brings in the runtime.
    pub flag: &'static str,
    /// The Debian packages that it needs.
    pub packages: &'static str,
}

const GOMP: Shim = Shim {
    name: "libgomp",
    source: "openmp.c",
    compiler: "gcc",
    flag: "-fopenmp",
    packages: "gcc",
};
const LLVM: Shim = Shim {
    name: "libomp",
    source: "openmp.c",
    compiler: "clang",
    flag: "-fopenmp=libomp",
    packages: "clang libomp-dev",
};
const TBB: Shim = Shim {
    name: "tbb",
    source: "tbb.cpp",
    compiler: "c++",
    flag: "-ltbb",
    packages: "g++ libtbb-dev",
};
const PTHREADPOOL: Shim = Shim {
    name: "pthreadpool",
    source: "pthreadpool.c",
    compiler: "cc",
    flag: "-lpthreadpool",
    packages: "libpthreadpool-dev",
};

/// What runs the loops of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// Plain code: the reference for results, and no peer.
    Serial,
    /// `parallel` on its `bundled` backend.
    Bundled,
    /// The same, as it was at another commit.
    Baseline,
    /// `parallel` on its `system` backend, with the OpenMP runtime of this shim.
    System(Shim),
    /// `parallel` on its `off` backend.
    Off,
    /// rayon, called from `main`.
    Rayon,
    /// rayon, called from a thread of its pool.
    RayonInside,
    /// C with a static schedule.
    Static(Shim),
    /// C or C++ with a schedule that balances the load.
    Balanced(Shim),
    /// ForkUnion.
    ForkUnion,
    /// paralight.
    Paralight,
    /// chili, which has only `join`.
    Chili,
}

/// One column of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contender {
    /// Its heading, and its name on the command line.
    pub name: &'static str,
    /// What runs its loops.
    pub engine: Engine,
}

const fn contender(name: &'static str, engine: Engine) -> Contender {
    Contender { name, engine }
}

/// Every column, in order.
pub const CONTENDERS: [Contender; 17] = [
    contender("bundled", Engine::Bundled),
    contender("baseline", Engine::Baseline),
    contender("serial", Engine::Serial),
    contender("rayon", Engine::Rayon),
    contender("rayon-inside", Engine::RayonInside),
    contender("libgomp-static", Engine::Static(GOMP)),
    contender("libgomp-dynamic", Engine::Balanced(GOMP)),
    contender("libomp-static", Engine::Static(LLVM)),
    contender("libomp-dynamic", Engine::Balanced(LLVM)),
    contender("tbb", Engine::Balanced(TBB)),
    contender("pthreadpool", Engine::Balanced(PTHREADPOOL)),
    contender("forkunion", Engine::ForkUnion),
    contender("paralight", Engine::Paralight),
    contender("chili", Engine::Chili),
    contender("system-libgomp", Engine::System(GOMP)),
    contender("system-libomp", Engine::System(LLVM)),
    contender("off", Engine::Off),
];

impl Engine {
    /// Whether it is someone else's threading runtime.
    pub fn is_peer(self) -> bool {
        !matches!(self, Self::Serial | Self::Bundled | Self::Baseline | Self::System(_) | Self::Off)
    }

    /// Whether it is rayon, called in either way.
    pub fn is_rayon(self) -> bool {
        matches!(self, Self::Rayon | Self::RayonInside)
    }

    /// Whether it is C with OpenMP.
    pub fn is_openmp(self) -> bool {
        matches!(self, Self::Static(GOMP | LLVM) | Self::Balanced(GOMP | LLVM))
    }

    /// The backend of the `worker` that runs it. Peers share the machine code of `bundled`'s.
    pub fn backend(self) -> &'static str {
        match self {
            Self::System(_) => "system",
            Self::Off => "off",
            _ => "bundled",
        }
    }

    /// The shim that it needs.
    pub fn shim(self) -> Option<Shim> {
        match self {
            Self::System(shim) | Self::Static(shim) | Self::Balanced(shim) => Some(shim),
            _ => None,
        }
    }

    /// Whether a body may start a loop.
    pub fn nests(self) -> bool {
        !matches!(self, Self::ForkUnion | Self::Paralight | Self::Balanced(PTHREADPOOL))
    }

    /// Whether it takes part in `row`.
    pub fn runs(self, row: &Row) -> bool {
        let everywhere = self.is_rayon() || matches!(self, Self::Bundled | Self::Baseline);
        let system = matches!(self, Self::System(_));
        everywhere
            || match (row.class, &row.task) {
                (Class::Sweep, _) => self == Self::Serial,
                (Class::Trickle, _) => system || self == Self::Serial,
                // Serial code would take as long as all the sleeps together.
                (_, Task::Irregular(_)) => system,
                (_, Task::Loop(_)) => self != Self::Chili,
                (_, Task::Tree(_)) => !self.is_peer() || self == Self::Chili,
            }
    }
}
