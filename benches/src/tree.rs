//! Summing a binary tree with a `join` at every node.

use std::num::NonZero;

/// A node of a full binary tree.
pub struct Node {
    value: u64,
    children: Option<Box<(Node, Node)>>,
}

/// A way of summing a tree.
pub type Summer = Box<dyn FnMut(&Node) -> u64>;

impl Node {
    /// A tree of `2^levels - 1` nodes.
    pub fn tree(levels: u32) -> Self {
        let children = || Box::new((Self::tree(levels - 1), Self::tree(levels - 1)));
        Self { value: levels.into(), children: (levels > 1).then(children) }
    }

    #[inline]
    fn sum(&self, both: impl FnOnce(&Self, &Self) -> (u64, u64)) -> u64 {
        let children = self.children.as_deref();
        let (left, right) = children.map_or((0, 0), |(left, right)| both(left, right));
        self.value + left + right
    }
}

/// The sum by plain recursion.
pub fn serial(node: &Node) -> u64 {
    node.sum(|left, right| (serial(left), serial(right)))
}

/// The sum by `parallel::join`.
pub fn parallel(node: &Node) -> u64 {
    node.sum(|left, right| parallel::join(|| parallel(left), || parallel(right)))
}

/// The sum by `rayon::join`.
pub fn rayon(node: &Node) -> u64 {
    node.sum(|left, right| rayon::join(|| rayon(left), || rayon(right)))
}

/// The sum by chili, on a new pool that is never stopped and a scope that is kept between calls.
pub fn chili(threads: usize) -> Summer {
    fn sum(node: &Node, scope: &mut chili::Scope<'_>) -> u64 {
        node.sum(|left, right| scope.join(|scope| sum(left, scope), |scope| sum(right, scope)))
    }
    let pool = chili::ThreadPool::with_config(chili::Config {
        thread_count: NonZero::new(threads),
        ..chili::Config::default()
    });
    let mut scope = Box::leak(Box::new(pool)).scope();
    Box::new(move |node| sum(node, &mut scope))
}
