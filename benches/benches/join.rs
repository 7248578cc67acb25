//! A tree with a `join` at every node, beside rayon and chili.

mod common;

use std::hint::black_box;

use benches::tree::{self, Node, Summer};
use criterion::Criterion;

fn main() {
    common::run(1000, &[sum]);
}

fn sum(criterion: &mut Criterion) {
    for levels in [10, 20] {
        let root = Node::tree(levels);
        let mut group = criterion.benchmark_group(format!("tree of {}", (1 << levels) - 1));
        let mut bench = |name, mut sum: Summer| {
            assert_eq!(sum(&root), tree::serial(&root));
            group.bench_function(name, |bencher| bencher.iter(|| sum(black_box(&root))));
        };
        bench("serial", Box::new(tree::serial));
        bench("rayon", Box::new(tree::rayon));
        bench("chili", tree::chili(rayon::current_num_threads()));
        bench("parallel", Box::new(tree::parallel));
    }
}
