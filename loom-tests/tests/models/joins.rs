//! Nested joins, whose second halves are public, or private until a thief asks or rescues them.

use crate::backends::Bundled;
use crate::harness::{Data, Meeting, elsewhere, model};
use loom_tests::sync::rehearse;
use loom_tests::{join, scope};

/// Runs `first` beside a half that adds 1 to a value, and checks that. True if the half was stolen.
fn checked_join(first: impl FnOnce() + Send, second: impl FnOnce() + Send) -> bool {
    let (half, helping) = (Data::default(), elsewhere());
    let second = || {
        second();
        half.add(1);
        helping()
    };
    let ((), stolen) = join::<Bundled, _, _>(first, second);
    assert_eq!(half.get(), 1);
    stolen
}

/// Runs `f` in a slot that is private, since the join that opens it has been seen to be short.
fn privately<R: Send>(f: impl FnOnce() -> R + Send) -> R {
    fn outermost(first: &mut (dyn FnMut() + Send)) {
        join::<Bundled, _, _>(first, || ());
    }
    rehearse(|| outermost(&mut || ()));
    let (mut f, mut result) = (Some(f), None);
    outermost(&mut || result = f.take().map(|f| f()));
    result.unwrap()
}

/// Fails if `take_back` does not take the lock after its wait.
#[test]
fn each_public_half_runs_once() {
    let stolen = model::<Bundled, _>(2, 2, || scope::<Bundled, _>(|_| checked_join(|| (), || ())));
    assert_eq!(stolen, [false, true]);
}

/// Fails if `Locked::withdraw` leaves the job in the list.
#[test]
fn thieves_take_the_oldest_public_half() {
    let stolen = model::<Bundled, _>(2, 2, || {
        let mut inner = false;
        let first = || inner = checked_join(|| (), || ());
        let outer = scope::<Bundled, _>(|_| checked_join(first, || ()));
        (outer, inner)
    });
    assert_eq!(stolen, [(false, false), (true, false), (true, true)]);
}

/// Fails without the fence in `Slot::passes`, or if `Slot::set_newest` is not `Release`.
#[test]
fn each_private_half_runs_once() {
    let stolen = model::<Bundled, _>(2, 2, || privately(|| checked_join(|| (), || ())));
    assert_eq!(stolen, [false, true]);
}

/// Fails if `Thief::visit` never publishes for a silent owner.
#[test]
fn a_private_half_is_taken_while_its_owner_is_blocked() {
    model::<Bundled, _>(2, 2, || {
        let meeting = Meeting::of(2);
        privately(|| checked_join(|| meeting.attend(), || meeting.attend()));
    });
}
