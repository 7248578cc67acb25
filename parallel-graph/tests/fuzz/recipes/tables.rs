//! The ops of classical machine learning.

use super::*;
use parallel_graph::Attribute;

fn set_floats(g: &mut Generator, name: &'static str, len: usize) {
    let values = g.between(F32, &[len], -1.0, 1.0).as_slice().unwrap().to_vec();
    g.set(name, Attribute::Floats(values));
}

pub fn classical(g: &mut Generator) {
    let op = g
        .op("ai.onnx.ml.ArrayFeatureExtractor ai.onnx.ml.Normalizer ai.onnx.ml.LinearRegressor \
         ai.onnx.ml.LinearClassifier ai.onnx.ml.TreeEnsembleClassifier");
    let (x, classes) = (g.floats(2..=2), g.len(2..=4));
    let (features, labels) = (x.shape[1], g.pick(&[[7, 3, 5, 9], [0, 1, 2, 3]]));
    match op.rsplit('.').next().unwrap() {
        "ArrayFeatureExtractor" => return g.given_between(I64, &[3], 0.0, features as f64),
        "Normalizer" => {
            g.maybe_text("norm", "MAX L1 L2");
            return;
        }
        "TreeEnsembleClassifier" => {
            g.set_ints("classlabels_int64s", &labels[..classes]);
            forest(g, features.max(1), classes);
        }
        linear => {
            // Two classes may share one row of coefficients.
            let rows = if classes == 2 { g.len(1..=2) } else { classes };
            set_floats(g, "coefficients", rows * features);
            set_floats(g, "intercepts", rows);
            if linear == "LinearRegressor" {
                return g.set_int("targets", rows);
            }
            g.set_ints("classlabels_ints", &labels[..classes]);
            g.maybe_flag("multi_class");
        }
    }
    g.maybe_text("post_transform", "NONE SOFTMAX LOGISTIC");
    g.outputs(2);
}

/// Trees of one test and two leaves.
fn forest(g: &mut Generator, features: usize, classes: usize) {
    let trees = g.int(1..=3);
    let each = |pattern: [i64; 3]| pattern.repeat(trees as usize);
    g.set_ints("nodes_treeids", &Vec::from_iter((0..trees).flat_map(|tree| [tree; 3])));
    g.set_ints("nodes_nodeids", &each([0, 1, 2]));
    g.set_ints("nodes_truenodeids", &each([1, 0, 0]));
    g.set_ints("nodes_falsenodeids", &each([2, 0, 0]));
    g.set_ints("nodes_missing_value_tracks_true", &each([0; 3]));
    let tested = Vec::from_iter((0..trees).flat_map(|_| [g.int(0..=features as i64 - 1), 0, 0]));
    g.set_ints("nodes_featureids", &tested);
    let tests = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE"];
    let modes = (0..trees).flat_map(|_| [g.pick(&tests), "LEAF", "LEAF"]).map(Into::into).collect();
    g.set("nodes_modes", Attribute::Strings(modes));
    set_floats(g, "nodes_values", tested.len());

    // Two classes may share one score.
    let scores = if classes == 2 { g.int(1..=2) } else { classes as i64 };
    let leaves = (0..trees).flat_map(|tree| [[tree, 1], [tree, 2]]);
    let votes =
        Vec::from_iter(leaves.flat_map(|[tree, leaf]| (0..scores).map(move |c| [tree, leaf, c])));
    for (column, name) in ["class_treeids", "class_nodeids", "class_ids"].into_iter().enumerate() {
        g.set_ints(name, &Vec::from_iter(votes.iter().map(|vote| vote[column])));
    }
    let least = g.pick(&[-1.0, 0.0]);
    let weights = g.between(F32, &[votes.len()], least, 0.5).as_slice().unwrap().to_vec();
    g.set("class_weights", Attribute::Floats(weights));
    if g.one_in(2) {
        set_floats(g, "base_values", scores as usize);
    }
}
