//! The items that are in flight, in the order of the source.

use std::collections::VecDeque;

enum Slot<I, O> {
    Waiting(I),
    Running,
    Done(O),
}

pub(super) struct Window<I, O> {
    slots: VecDeque<Slot<I, O>>,
    /// The position in the source of the first slot, wrapping around.
    head: usize,
    /// The first slot that is waiting, or the number of slots.
    first_waiting: usize,
    waiting: usize,
}

impl<I, O> Window<I, O> {
    pub(super) fn new() -> Self {
        Self { slots: VecDeque::new(), head: 0, first_waiting: 0, waiting: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    /// The inputs that nobody has claimed, or 0 if none is among the first `within` slots.
    pub(super) fn waiting(&self, within: usize) -> usize {
        if self.first_waiting < within { self.waiting } else { 0 }
    }

    /// Whether the next output in order is there.
    pub(super) fn has_output(&self) -> bool {
        matches!(self.slots.front(), Some(Slot::Done(_)))
    }

    pub(super) fn push(&mut self, input: I) {
        self.slots.push_back(Slot::Waiting(input));
        self.waiting += 1;
    }

    /// Moves up to `most` adjacent inputs, the oldest, to `batch`. Returns the position of the first.
    pub(super) fn claim(&mut self, most: usize, batch: &mut Vec<I>) -> usize {
        let first = self.first_waiting;
        let is_waiting = |slot: &Slot<I, O>| matches!(slot, Slot::Waiting(_));
        for slot in self.slots.range_mut(first..).take(most).take_while(|slot| is_waiting(slot)) {
            if let Slot::Waiting(input) = std::mem::replace(slot, Slot::Running) {
                batch.push(input);
                self.waiting -= 1;
            }
        }
        let next = (self.waiting > 0).then(|| self.slots.range(first..).position(is_waiting));
        self.first_waiting = next.flatten().map_or(self.slots.len(), |offset| first + offset);
        self.head.wrapping_add(first)
    }

    /// Ends the claim at `position`, with the outputs of its first inputs and the inputs left over.
    pub(super) fn finish(
        &mut self,
        position: usize,
        outputs: impl ExactSizeIterator<Item = O>,
        inputs: impl ExactSizeIterator<Item = I>,
    ) {
        let first = position.wrapping_sub(self.head);
        if inputs.len() > 0 {
            self.first_waiting = self.first_waiting.min(first + outputs.len());
            self.waiting += inputs.len();
        }
        let results = outputs.map(Slot::Done).chain(inputs.map(Slot::Waiting));
        for (result, slot) in results.zip(self.slots.range_mut(first..)) {
            debug_assert!(matches!(slot, Slot::Running));
            *slot = result;
        }
    }

    /// Takes out every input and output, for the caller to drop. Claims may still be finished.
    pub(super) fn abandon(&mut self) -> impl Sized + use<I, O> {
        (self.first_waiting, self.waiting) = (self.slots.len(), 0);
        let running = self.slots.iter().map(|_| Slot::Running).collect();
        std::mem::replace(&mut self.slots, running)
    }

    /// Moves up to `most` of the next outputs in order to `batch`.
    pub(super) fn take_outputs(&mut self, most: usize, batch: &mut Vec<O>) {
        while batch.len() < most && self.has_output() {
            if let Some(Slot::Done(output)) = self.slots.pop_front() {
                batch.push(output);
            }
            self.head = self.head.wrapping_add(1);
            self.first_waiting -= 1;
        }
    }
}
