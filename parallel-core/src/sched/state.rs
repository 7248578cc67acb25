//! The value of a slot's state word, and its transitions.

/// The slot is in use.
const ACTIVE: u64 = 1;
pub(super) const LOCKED: u64 = 1 << 1;
/// It holds work that a thief can take.
const OPEN: u64 = 1 << 2;
/// It may hold work that only its owner knows of.
const PRIVATE: u64 = 1 << 3;
/// The owner must take the lock at each push, pop and claim.
const SHARED: u64 = 1 << 4;
/// The loop's items are private too, and not only jobs.
const PRIVATE_ITEMS: u64 = 1 << 5;
/// There is no process-wide barrier, so the owner needs a fence of its own.
const FENCED: u64 = 1 << 6;
/// This process was forked off while the slot was in use. It stays locked for ever.
const FORKED: u64 = 1 << 7;
/// The next eight bits say how long thieves that come uninvited should wait, in units of 256 ns.
const PATIENCE: u64 = 0xff << 8;
/// The other bits count events after which an earlier look at the slot is out of date: a new use,
/// new work in a slot that had none, a steal of items, and a return to private mode.
const STAMP: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct State(pub(super) u64);

impl State {
    #[inline]
    fn has(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    #[inline]
    pub(super) fn stamp(self) -> u64 {
        self.0 / STAMP
    }

    #[inline]
    pub(super) fn is_active(self) -> bool {
        self.has(ACTIVE)
    }

    #[inline]
    pub(super) fn is_locked(self) -> bool {
        self.has(LOCKED)
    }

    #[inline]
    pub(super) fn is_open(self) -> bool {
        self.has(OPEN)
    }

    pub(super) fn is_forked(self) -> bool {
        self.has(FORKED)
    }

    #[inline]
    pub(super) fn is_fenced(self) -> bool {
        self.has(FENCED)
    }

    #[inline]
    pub(super) fn is_private(self) -> bool {
        self.has(PRIVATE)
    }

    #[inline]
    pub(super) fn has_private_items(self) -> bool {
        self.has(PRIVATE_ITEMS)
    }

    /// In nanoseconds.
    pub(super) fn patience(self) -> u64 {
        self.0 & PATIENCE
    }

    #[inline]
    pub(super) fn with_patience(self, nanoseconds: u64) -> Self {
        Self(self.0 & !PATIENCE | nanoseconds.min(PATIENCE) & PATIENCE)
    }

    /// A thief has asked for the private work, and has had no answer.
    #[inline]
    pub(super) fn is_asked(self) -> bool {
        self.0 & (PRIVATE | SHARED) == PRIVATE | SHARED
    }

    /// Whether there may be work for a thief, now or on request.
    #[inline]
    pub(super) fn may_have_work(self) -> bool {
        self.has(OPEN | PRIVATE)
    }

    /// Whether the owner may do without the lock, for a job or else for `items`.
    #[inline(always)]
    pub(super) fn lets_owner_pass(self, items: bool, has_fenced: bool) -> bool {
        let wanted = if items { PRIVATE_ITEMS } else { 0 };
        self.0 & (SHARED | wanted | if has_fenced { 0 } else { FENCED }) == wanted
    }

    /// A free slot, taken and locked, in public mode.
    #[inline]
    pub(super) fn acquired(self, is_fenced: bool) -> Self {
        debug_assert!(!self.is_active());
        Self((self.0 + STAMP) | ACTIVE | LOCKED | SHARED | if is_fenced { FENCED } else { 0 })
    }

    #[inline]
    pub(super) fn freed(self) -> Self {
        debug_assert!(self.is_active() && self.is_locked());
        Self(self.stamp() * STAMP)
    }

    #[inline]
    pub(super) fn locked(self) -> Self {
        debug_assert!(self.is_active() && !self.is_locked());
        Self(self.0 | LOCKED)
    }

    #[inline]
    pub(super) fn unlocked(self, is_open: bool) -> Self {
        debug_assert!(self.is_locked());
        let stamp = if is_open && !self.is_open() { STAMP } else { 0 };
        Self((self.0 + stamp) & !(LOCKED | OPEN) | if is_open { OPEN } else { 0 })
    }

    /// The owner will keep its next jobs to itself, and perhaps its `items`.
    #[inline]
    pub(super) fn made_private(self, items: bool) -> Self {
        Self((self.0 + STAMP) & !SHARED | PRIVATE | if items { PRIVATE_ITEMS } else { 0 })
    }

    /// Other thieves that were about to come should look again.
    #[inline]
    pub(super) fn restamped(self) -> Self {
        Self(self.0 + STAMP)
    }

    /// A thief wants whatever is private.
    pub(super) fn asked(self) -> Self {
        Self(self.0 | SHARED)
    }

    /// All work has been published, and the owner will publish what comes.
    pub(super) fn made_public(self) -> Self {
        let patience = if self.has_private_items() { PATIENCE } else { 0 };
        Self(self.0 & !(PRIVATE | PRIVATE_ITEMS | patience) | SHARED)
    }

    #[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
    pub(super) fn forked() -> Self {
        Self(ACTIVE | LOCKED | SHARED | FORKED)
    }
}
