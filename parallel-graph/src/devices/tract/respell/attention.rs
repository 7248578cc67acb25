//! The attention ops, as products and a `Softmax`. tract's own ignore several of their settings.

use super::super::tensor::{concat, filled, narrow, reshape, take};
use super::{Engine, Op, Operands, Results, all_floats, cast, ints, optional, required, scalar};
use crate::Attribute;
use std::ops::Range;
use tract_onnx::prelude::{DatumType, TValue, Tensor, TractResult, tvec};
use tract_onnx::tract_core::internal::{TractErrorContext, bail, ensure};

/// The standard op.
pub(super) fn attention(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [mut q, mut k, mut v] = required(&mut operands)?;
    let merged = q.rank() == 3;
    if merged {
        q = split_heads(engine, op, "q_num_heads", q)?;
        k = split_heads(engine, op, "kv_num_heads", k)?;
        v = split_heads(engine, op, "kv_num_heads", v)?;
    }
    let mut past = 0;
    if let Some((keys, values)) = optional(&mut operands, 4).zip(optional(&mut operands, 5)) {
        past = axes(&keys)?[2];
        (k, v) = (concat(2, vec![keys, k])?, concat(2, vec![values, v])?);
    }
    let ([_, _, queries, _], [_, _, keys, _]) = (axes(&q)?, axes(&k)?);
    let mut biases = Vec::new();
    if let Some(mut mask) = optional(&mut operands, 3) {
        if mask.datum_type() == DatumType::Bool {
            let [open, shut] = [0.0, f64::NEG_INFINITY].map(|bias| scalar(bias, DatumType::F32));
            mask = engine.call("Where", [], [mask, open?, shut?])?;
        }
        ensure!(mask.shape().last() == Some(&keys), "a mask shorter than the keys is not tested");
        biases.push(cast(mask, DatumType::F32)?);
    }
    if op.node.int("is_causal").unwrap_or(0) != 0 {
        // ONNX Runtime then hides no key, and the standard does.
        ensure!(
            past == 0 || queries > 1 || keys == past + 1,
            "one query for new keys is not tested"
        );
        biases.extend(band(1, queries, keys, |_, query| 0..past + query + 1)?);
    }
    let y = attend(engine, op, [q, k.clone(), v.clone()], biases)?;
    Ok(tvec![if merged { merge_heads(engine, y)? } else { y }, k, v])
}

pub(super) fn multi_head(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [q, k, v] = required::<3>(&mut operands)?.map(|x| split_heads(engine, op, "num_heads", x));
    let (q, k, v) = (q?, k?, v?);
    let ([_, _, queries, _], [_, _, keys, _]) = (axes(&q)?, axes(&k)?);
    let mut biases = Vec::from_iter(optional(&mut operands, 5));
    if op.node.int("unidirectional").unwrap_or(0) != 0 {
        ensure!(queries == keys, "causal attention to other positions is not tested");
        biases.extend(band(1, queries, keys, |_, query| 0..query + 1)?);
    }
    let y = attend(engine, op, [q, k.clone(), v.clone()], biases)?;
    Ok(tvec![merge_heads(engine, y)?, k, v])
}

/// Each sequence of the batch has a length of its own, and its new tokens go at its own end.
pub(super) fn group_query(
    engine: &Engine,
    op: &Op,
    mut operands: Operands,
) -> TractResult<Results> {
    let [q, k, v] = required(&mut operands)?;
    let mut q = split_heads(engine, op, "num_heads", q)?;
    let mut k = split_heads(engine, op, "kv_num_heads", k)?;
    let v = split_heads(engine, op, "kv_num_heads", v)?;
    let [batch, _, queries, _] = axes(&q)?;
    let [past_k, past_v, lens, total, cos, sin] =
        [3, 4, 5, 6, 7, 8].map(|position| optional(&mut operands, position));
    let total = usize::try_from(total.context("the total is missing")?.cast_to_scalar::<i64>()?)?;
    let lens = ints(&lens.context("the lengths are missing")?)?;
    let lens = Vec::from_iter(lens.iter().filter_map(|last| usize::try_from(last + 1).ok()));
    // In a first prompt, shorter sequences are padded at the end.
    let start = |&len: &usize| if total == queries { Some(0) } else { len.checked_sub(queries) };
    let starts =
        Vec::from_iter(lens.iter().filter(|len| (1..=total).contains(len)).filter_map(start));
    ensure!(starts.len() == batch && lens.len() == batch, "the lengths do not fit the sequences");

    if op.node.int("do_rotary").unwrap_or(0) != 0 {
        let (cos, sin) = cos.zip(sin).context("the rotary tables are missing")?;
        let positions = Vec::from_iter(starts.iter().flat_map(|&start| start..start + queries));
        let half = *cos.shape().last().context("a rotary table is a matrix")?;
        let rows = |table| reshape(take(table, 0, &positions)?, &[batch, 1, queries, half]);
        let (cos, sin) = (rows(&cos)?, rows(&sin)?);
        (q, k) = (rotate(engine, q, &cos, &sin)?, rotate(engine, k, &cos, &sin)?);
    }
    let (k, v) = (append(past_k, k, &starts, total)?, append(past_v, v, &starts, total)?);

    let window = op.node.int("local_window_size").and_then(|len| usize::try_from(len).ok());
    let visible = |b: usize, query: usize| {
        let end = starts[b] + query + 1;
        end.saturating_sub(window.filter(|&len| len > 0).unwrap_or(end))..end.min(lens[b])
    };
    let mut biases = Vec::from_iter(optional(&mut operands, 10));
    biases.extend(band(batch, queries, total, visible)?);
    let used = |cache: &TValue| narrow(cache.clone(), 2, 0..total);
    let y = attend(engine, op, [q, used(&k)?, used(&v)?], biases)?;
    Ok(tvec![merge_heads(engine, y)?, k, v])
}

/// The cache with each sequence's new tokens at its start position, and zeros after them.
fn append(
    past: Option<TValue>,
    new: TValue,
    starts: &[usize],
    total: usize,
) -> TractResult<TValue> {
    let [_, heads, tokens, size] = axes(&new)?;
    let past = past.map_or_else(|| narrow(new.clone(), 2, 0..0), Ok)?;
    let held = axes(&past)?[2];
    if starts.iter().all(|&start| start == held) && held + tokens == total {
        return concat(2, vec![past, new]);
    }
    let sequence = |(b, &start): (usize, &usize)| {
        let rest = total.max(held).checked_sub(start + tokens).context("the cache is too short")?;
        let own = |x: &TValue| narrow(x.clone(), 0, b..b + 1);
        let zeros = filled(&scalar(0.0, new.datum_type())?, &[1, heads, rest, size])?;
        concat(2, vec![narrow(own(&past)?, 2, 0..start)?, own(&new)?, zeros.into()])
    };
    concat(0, starts.iter().enumerate().map(sequence).collect::<TractResult<_>>()?)
}

/// Turns the first half of the rotated part of each head against the second.
fn rotate(engine: &Engine, x: TValue, cos: &TValue, sin: &TValue) -> TractResult<TValue> {
    let (half, size) = (axes(cos)?[3], axes(&x)?[3]);
    let part = |range| narrow(x.clone(), 3, range);
    let (a, b) = (part(0..half)?, part(half..2 * half)?);
    let times = |x: &TValue, table: &TValue| engine.binary("Mul", x.clone(), table.clone());
    let first = engine.binary("Sub", times(&a, cos)?, times(&b, sin)?)?;
    let second = engine.binary("Add", times(&b, cos)?, times(&a, sin)?)?;
    concat(3, vec![first, second, part(2 * half..size)?])
}

/// A bias that hides all but the `visible` keys of each sequence and query. `None` if it hides none.
fn band(
    batch: usize,
    queries: usize,
    keys: usize,
    visible: impl Fn(usize, usize) -> Range<usize>,
) -> TractResult<Option<TValue>> {
    let rows = || (0..batch * queries).map(|row| visible(row / queries, row % queries));
    if rows().all(|row| row.start == 0 && row.end >= keys) {
        return Ok(None);
    }
    let bias = |row: Range<usize>| {
        (0..keys).map(move |key| if row.contains(&key) { 0.0 } else { f32::NEG_INFINITY })
    };
    let bias = Vec::from_iter(rows().flat_map(bias));
    Ok(Some(Tensor::from_shape(&[batch, 1, queries, keys], &bias)?.into()))
}

/// Takes and gives tensors of `[batch, heads, positions, head size]`.
fn attend(
    engine: &Engine,
    op: &Op,
    [q, k, v]: [TValue; 3],
    biases: Vec<TValue>,
) -> TractResult<TValue> {
    let ([batch, heads, queries, size], [_, groups, keys, _]) = (axes(&q)?, axes(&k)?);
    ensure!(groups > 0 && heads.is_multiple_of(groups), "the heads do not divide into groups");
    let scale = op.node.float("scale").filter(|&scale| scale != 0.0);
    let q = engine.with_scalar("Mul", q, scale.map_or((size as f64).sqrt().recip(), f64::from))?;
    // The heads that share their keys are taken as more queries, so the keys need no copies.
    let grouped = |x, last| reshape(x, &[batch, groups, heads / groups * queries, last]);
    let equation = [("equation", Attribute::String("bgqd,bgkd->bgqk".into()))];
    let scores = engine.call("Einsum", equation, [grouped(q, size)?, k])?;
    let scores = reshape(scores, &[batch, heads, queries, keys])?;
    let scores =
        biases.into_iter().try_fold(scores, |all, bias| engine.binary("Add", all, bias))?;

    let weights = if all_floats(&scores, f32::is_finite) {
        engine.unary("Softmax", scores)?
    } else {
        // A query that sees no key attends to nothing.
        let last = Tensor::from_shape(&[1], &[-1i64])?.into();
        let best = engine.binary("ReduceMax", scores.clone(), last)?;
        let is_blind = engine.with_scalar("Equal", best, f64::NEG_INFINITY)?;
        let seen = engine.with_scalar("Max", scores, f32::MIN.into())?;
        let weights = engine.unary("Softmax", seen)?;
        match is_blind.as_bytes().contains(&1) {
            true => engine.call("Where", [], [is_blind, scalar(0.0, DatumType::F32)?, weights])?,
            false => weights,
        }
    };
    let value_size = axes(&v)?[3];
    let y = engine.binary("MatMul", grouped(weights, keys)?, v)?;
    reshape(y, &[batch, heads, queries, value_size])
}

fn axes(x: &TValue) -> TractResult<[usize; 4]> {
    x.shape().try_into().ok().with_context(|| format!("{:?} does not have four axes", x.shape()))
}

/// `heads` names the attribute with their number.
fn split_heads(engine: &Engine, op: &Op, heads: &str, x: TValue) -> TractResult<TValue> {
    let count = op.node.int(heads).and_then(|count| usize::try_from(count).ok()).unwrap_or(0);
    let (&[batch, len, hidden], 1..) = (x.shape(), count) else {
        bail!("{:?} does not split into `{heads}` heads", x.shape());
    };
    swap_heads(engine, reshape(x, &[batch, len, count, hidden / count])?)
}

fn merge_heads(engine: &Engine, x: TValue) -> TractResult<TValue> {
    let [batch, heads, len, size] = axes(&x)?;
    reshape(swap_heads(engine, x)?, &[batch, len, heads * size])
}

fn swap_heads(engine: &Engine, x: TValue) -> TractResult<TValue> {
    engine.call("Transpose", [("perm", Attribute::Ints(vec![0, 2, 1, 3]))], [x])
}
