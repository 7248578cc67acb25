//! tract's activations are approximations or short formulas, which hold for moderate numbers only:
//! beyond those they overflow, saturate or lose a NaN. Such elements get the definition, in f64.

use super::{Engine, Op, Operands, Results, all_floats, elements, optional, required};
use crate::Node;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
use std::ops::RangeInclusive;
use tract_onnx::prelude::{DatumType, IntoTensor, Tensor, TractResult, tvec};

pub(super) fn activation(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [mut x] = required(&mut operands)?;
    if let Some(bias) = optional(&mut operands, 1) {
        x = engine.binary("Add", x, bias)?;
    }
    let gelu;
    let op = match op.name() {
        "BiasGelu" | "Gelu" if !op.node.domain().is_empty() => {
            gelu = Op::primitive("Gelu", []);
            &gelu
        }
        _ => op,
    };
    if x.datum_type() == DatumType::F64 && x.len() > 0 {
        let exact = definition(&op.node);
        let y = Vec::from_iter(elements::<f64>(&x).iter().map(|&x| exact(x)));
        return Ok(tvec![Tensor::from_shape(x.shape(), &y)?.into()]);
    }
    let (low, high) = moderate(op.name()).into_inner();
    let is_moderate = |x: f32| (low <= x) & (x <= high);
    if all_floats(&x, is_moderate) {
        return engine.direct(op, tvec![Some(x)]);
    }
    let mut y = engine.direct(op, tvec![Some(x.clone())])?.remove(0).into_tensor();
    let exact = definition(&op.node);
    let pairs = bytemuck::cast_slice_mut::<_, f32>(y.as_bytes_mut()).iter_mut().zip(elements(&x));
    pairs.filter(|(_, x)| !is_moderate(**x)).for_each(|(y, &x)| *y = exact(x.into()) as f32);
    Ok(tvec![y.into()])
}

fn moderate(op: &str) -> RangeInclusive<f32> {
    match op {
        "Log" => f32::MIN_POSITIVE..=f32::MAX,
        "Exp" => -80.0..=80.0,
        "Softplus" | "Mish" => -5.0..=15.0,
        "Relu" | "LeakyRelu" | "HardSigmoid" | "HardSwish" | "Softsign" | "Shrink"
        | "ThresholdedRelu" => -1e30..=1e30,
        _ => -10.0..=10.0,
    }
}

fn definition(node: &Node) -> Box<dyn Fn(f64) -> f64> {
    let number = |name, default: f32| f64::from(node.float(name).unwrap_or(default));
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let softplus = |x: f64| x.clamp(0.0, f64::INFINITY) + (-x.abs()).exp().ln_1p();
    let below = |x: f64, negative: f64| if x < 0.0 { negative } else { x };
    // Only f32 is allowed for the ops that need it, and beyond their moderate range it is ±1.
    let erf = f64::signum;
    let tanh_gelu =
        |x: f64| 0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh());
    let alpha = number(
        "alpha",
        match node.op() {
            "LeakyRelu" => 0.01,
            "HardSigmoid" => 0.2,
            "Selu" => 1.673_263_2,
            "QuickGelu" => 1.702,
            _ => 1.0,
        },
    );
    let (beta, gamma) = (number("beta", 0.5), number("gamma", 1.050_701));
    let (lambda, bias) = (number("lambd", 0.5), number("bias", 0.0));
    match node.op() {
        "Celu" => Box::new(move |x| below(x, alpha * (x / alpha).exp_m1())),
        "Elu" => Box::new(move |x| below(x, alpha * x.exp_m1())),
        "Erf" => Box::new(erf),
        "Exp" => Box::new(f64::exp),
        "FastGelu" => Box::new(tanh_gelu),
        "Gelu" if node.string("approximate") == Some("tanh") => Box::new(tanh_gelu),
        "Gelu" => Box::new(move |x| 0.5 * x * (1.0 + erf(x * FRAC_1_SQRT_2))),
        "HardSigmoid" => Box::new(move |x| (alpha * x + beta).clamp(0.0, 1.0)),
        "HardSwish" => Box::new(|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
        "LeakyRelu" => Box::new(move |x| below(x, alpha * x)),
        "Log" => Box::new(f64::ln),
        "Mish" => Box::new(move |x| x * softplus(x).tanh()),
        "QuickGelu" | "Swish" => Box::new(move |x| x * sigmoid(alpha * x)),
        "Relu" => Box::new(move |x| below(x, 0.0)),
        "Selu" => Box::new(move |x| gamma * below(x, alpha * x.exp_m1())),
        "Shrink" => Box::new(move |x| if x.abs() > lambda { x - bias * x.signum() } else { 0.0 }),
        "Sigmoid" => Box::new(sigmoid),
        "Softplus" => Box::new(softplus),
        "Softsign" => Box::new(|x| x / (1.0 + x.abs())),
        "Tanh" => Box::new(f64::tanh),
        "ThresholdedRelu" => Box::new(move |x| if x > alpha { x } else { 0.0 }),
        op => unreachable!("{op} is not an activation"),
    }
}
