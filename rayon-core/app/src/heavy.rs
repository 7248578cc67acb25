//! Crates that take minutes to build, on the files of the model all-MiniLM-L6-v2.

use crate::{Job, Run, floats, numbers};
use rten_tensor::{AsView, NdTensor};
use std::path::PathBuf;
use tokenizers::{EncodeOptions, Override};

pub(crate) const JOBS: &[Job] = &[
    Job { name: "gemm", sizes: &[64, 192, 768], prepare: gemm_square },
    Job { name: "tokenizers", sizes: &[2, 32, 1024], prepare: tokenize },
    Job { name: "rten-MiniLM", sizes: &[32], prepare: embed },
];

fn model_file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("MODEL").expect("MODEL names the model's folder")).join(name)
}

fn gemm_square(side: usize) -> Run {
    let (input, mut product) = (floats(side * side), vec![0.0_f32; side * side]);
    Box::new(move |output| {
        let (to, from, stride) = (product.as_mut_ptr(), input.as_ptr(), side as isize);
        let threads = gemm::Parallelism::Rayon(0);
        // SAFETY: each matrix is square, with its columns one after another.
        unsafe {
            #[rustfmt::skip]
            gemm::gemm(
                side, side, side, to, stride, 1, false, from, stride, 1, from, stride, 1,
                0.0, 1.0, false, false, false, threads,
            );
        }
        output.record_floats(&product);
    })
}

fn tokenize(texts: usize) -> Run {
    const WORDS: [&str; 8] =
        ["threads", "steal", "unfinished", "work", "from", "their", "busiest", "neighbours"];
    let tokenizer = tokenizers::from_file(model_file("tokenizer.json")).unwrap();
    let mut options = EncodeOptions::default();
    options.padding = Override::Off;
    let words: Vec<&str> = numbers(texts * 8).iter().map(|&n| WORDS[n as usize % 8]).collect();
    let texts: Vec<String> = words.chunks(8).map(|text| text.join(" ")).collect();
    Box::new(move |output| {
        let batch = tokenizer.encode(texts.clone(), &options).wait().unwrap();
        batch.iter().for_each(|encoding| output.record(encoding.ids()));
    })
}

/// One whole inference, on the pool that rten keeps in a static.
fn embed(tokens: usize) -> Run {
    let model = rten::Model::load_file(model_file("onnx/model.onnx")).unwrap();
    let ids = numbers(tokens).iter().map(|number| 1000 + (number % 20_000) as i32).collect();
    let inputs = [
        ("input_ids", ids),
        ("attention_mask", vec![1; tokens]),
        ("token_type_ids", vec![0; tokens]),
    ]
    .map(|(name, data)| (model.node_id(name).unwrap(), NdTensor::from_data([1, tokens], data)));
    Box::new(move |output| {
        let inputs = inputs.iter().map(|(id, tensor)| (*id, tensor.view().into())).collect();
        let [hidden] = model.run_n(inputs, [model.output_ids()[0]], None).unwrap();
        let hidden: NdTensor<f32, 3> = hidden.try_into().unwrap();
        output.record_floats(hidden.data().unwrap());
    })
}
