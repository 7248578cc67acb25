//! Code that must not compile, on any backend. Each line that ends in an error code must have that
//! error, and no other line may have any.

use parallel::{Executor, Scratch, chunks, for_each, rows_mut, tiles_mut};
use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard};

fn send(_: impl Send) {}
fn sync(_: &impl Sync) {}

pub fn a_body_mutates_what_it_captures(mut sum: usize) {
    for_each(0..9, |index| sum += index); // E0594
}

// The compiler reports one type once in a function, so each line has its own.
pub fn a_body_shares_a_cell(a: Cell<u8>, b: Cell<u16>, c: Cell<u32>, d: Cell<u64>, e: Cell<i8>) {
    for_each(0..9, |_| a.set(1)); // E0277
    parallel::for_each_block(0..9, |_| b.set(1)); // E0277
    parallel::reduce(0..9, |_| (), |(), ()| c.set(1)); // E0277
    parallel::join(|| d.set(1), || ()); // E0277
    parallel::scope(|scope| scope.spawn(|_| e.set(1))); // E0277
}

pub fn a_comparator_or_combiner_shares_a_cell(a: Cell<i16>, b: Cell<i32>) {
    parallel::sort_by_key(&mut [1], |_| a.get()); // E0277
    parallel::inclusive_scan(&mut [1], |_, _| b.get()); // E0277
}

pub fn items_cannot_cross_threads(cells: &[Cell<u8>], counted: &mut [Rc<u8>]) {
    for_each(cells, |_| ()); // E0277
    for_each(&mut *counted, |_| ()); // E0277
    rows_mut(counted, [1, 1], 1); // E0277
    tiles_mut(counted, [1, 1], 1, [1, 1]); // E0277
    parallel::sort(counted); // E0277
    parallel::sort_unstable(counted); // E0277
}

pub fn owned_items_and_keys_cannot_cross_threads(counted: Vec<Rc<u8>>) {
    for_each(counted, |_| ()); // E0277
    parallel::sort_by_cached_key(&mut [1_u16], |&key| Rc::new(key)); // E0277
    parallel::pipeline([Rc::new(1_u32)], |_| (), |()| ()); // E0277
    parallel::pipeline([1_u64], Rc::new, |_| ()); // E0277
    parallel::fold(0..9, || Rc::new(1_i8), |sum, _| sum, |sum, _| sum); // E0277
}

pub fn a_pipeline_shares_a_cell(source: Rc<u8>, a: Cell<u8>, b: Cell<u16>) {
    parallel::pipeline((0..9).map(move |_| *source), |_| (), |()| ());
    parallel::pipeline(0..9, |_| a.set(1), |()| ()); // E0277
    parallel::pipeline(0..9, |_| (), |()| b.set(1)); // E0277
}

pub fn items_are_shareable_and_not_sendable(guards: &mut [MutexGuard<'_, u8>]) {
    for_each(&*guards, |_| ());
    for_each(guards, |_| ()); // E0277
}

pub fn results_cannot_cross_threads(executor: Executor) {
    parallel::map(0..9, Rc::new); // E0277
    parallel::reduce(0..9, Rc::new, |a, _| a); // E0277
    parallel::find_first(0..9, |index| Some(Rc::new(index))); // E0277
    parallel::try_for_each(0..9, |index| Err(Rc::new(index))); // E0277
    parallel::join(|| (), || Rc::new(1)); // E0277
    executor.spawn(|| Rc::new(1)); // E0277
    executor.run(|| Rc::new(1)); // E0277
}

pub fn scratch_and_refusals_cannot_cross_threads(refusal: parallel::SpawnError<Rc<u8>>) {
    sync(&Scratch::new(|| Cell::new(1)));
    sync(&Scratch::new(|| Rc::new(1))); // E0277
    send(refusal); // E0277
}

pub fn a_slice_is_lent_twice(cells: &mut Vec<u8>) {
    for_each((&mut *cells, &mut *cells), |_| ()); // E0499
    for_each(&mut *cells, |cell| *cell = cells[0]); // E0502
    parallel::join(|| cells.push(1), || cells.push(2)); // E0524
}

pub fn a_mutable_source_or_block_is_copied(cells: &mut [u8]) {
    Clone::clone(&chunks(&mut *cells, 2)); // E0277
    Clone::clone(&rows_mut(cells, [1, 1], 1)); // E0277
    parallel::for_each_block(chunks(&mut *cells, 2), |block| drop(Clone::clone(&block))); // E0277
    for_each(tiles_mut(cells, [1, 1], 1, [1, 1]), |tile| drop(Clone::clone(&tile))); // E0277
}

pub fn a_row_of_a_tile_is_borrowed_twice(mut tile: parallel::TileMut<'_, u8>) {
    drop((tile.row_mut(0), tile.row_mut(0))); // E0499
}

pub fn an_item_outlives_its_slice(mut cells: Vec<u8>) {
    let items = parallel::map(&mut cells, |cell| cell);
    drop(cells); // E0505
    drop(items);
}

pub fn a_short_reference_is_stored_through_a_tile(texts: &mut [&'static str], text: String) {
    let short = text.as_str(); // E0597
    for_each(tiles_mut(texts, [1, 1], 1, [1, 1]), |mut tile| tile.row_mut(0)[0] = short);
}

pub fn a_scratch_value_escapes(scratch: Scratch<u8>, mut kept: Vec<&mut u8>) {
    scratch.with(|value| kept.push(value)); // E0521
}

pub fn a_scoped_task_borrows_from_the_body() {
    parallel::scope(|scope| {
        let local = 1;
        scope.spawn(|_| assert_eq!(local, 1)); // E0373
    });
}

pub fn a_scope_escapes() {
    let kept = Mutex::new(None);
    parallel::scope(|scope| *kept.lock().unwrap() = Some(scope)); // E0521
}

pub fn a_spawned_task_borrows(executor: Executor, local: u8) {
    let _ = executor.spawn(|| local + 1); // E0373
}

pub struct Forged;

impl parallel::Source for Forged {} // E0046

pub fn the_seal_is_forged(cells: &mut [u8]) {
    parallel::Source::into_parts(cells, Default::default()); // E0277
}
