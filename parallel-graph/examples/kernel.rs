//! A model with a custom op, whose kernel is a `parallel` loop. tract runs the nodes around it.

use parallel_graph::{
    Attribute, BoxError, Call, DType, GraphBuilder, Kernel, Kernels, Model, Node, Registry,
    Request, Tensor,
};

/// `x + sin²(αx) / α`, an activation used in audio models.
fn snake(node: &Node, call: &mut Call<'_>) -> Result<(), BoxError> {
    let alpha = node.float("alpha").unwrap_or(1.0);
    let x = call.input(0)?;
    let y = call.output(0, DType::F32, x.shape())?.into_slice::<f32>()?;
    parallel::for_each((y, x.as_slice::<f32>()?), |(y, x)| {
        *y = x + (alpha * x).sin().powi(2) / alpha
    });
    Ok(())
}

fn main() -> Result<(), BoxError> {
    let graph = GraphBuilder::new(17)
        .input("samples", DType::F32, &["n"])
        .node("Tanh", &["samples"], &["bounded"])
        .node("com.example.Snake", &["bounded"], &["shaped"])
        .attribute("alpha", Attribute::Float(2.0))
        .node("ReduceMax", &["shaped"], &["peak"])
        .output("peak", DType::F32)
        .build()?;

    let kernel =
        Kernel::new(snake).deterministic().infers(|node| Some(vec![node.input(0)?.fact().clone()]));
    let mut registry = Registry::new();
    registry.insert("mine", Kernels::new().op("com.example.Snake", kernel));
    let model = Model::builder(graph).devices("mine,tract").build(&registry)?;

    let samples: Vec<f32> = (0..1_000_000).map(|i| (i as f32 / 100.0).sin()).collect();
    let outputs =
        model.run(Request::new().input("samples", Tensor::new(&[samples.len()], &samples)?))?;
    for report in outputs.reports() {
        println!(
            "{:?} on {}: {:.2?}",
            report.subgraph.nodes(),
            report.subgraph.device(),
            report.time
        );
    }
    println!("peak = {}", outputs["peak"].as_slice::<f32>()?[0]);
    parallel::ExecutorManager::shared().blocking_terminate()?;
    Ok(())
}
