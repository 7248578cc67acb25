//! Makes the Rust snippets of the manual doctests. `parallel-graph` does so for its own page.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../README.md",
    embedding: "embedding.md",
    executors: "executors.md",
    loops: "loops.md",
    migration: "migration.md",
}
