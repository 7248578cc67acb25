//! A compile-once LRU cache, bounded by count and by bytes.
//!
//! The table's lock is held only to look up, insert and evict, so a build blocks no hit. Threads
//! that miss on one key share a *flight*, a mutex around the value to be. The first to lock it
//! builds; the others then find the value there, even if the table has already evicted it. If the
//! build fails or panics, the next thread finds the flight empty and tries for itself.
//!
//! The feared race is a thread that finds neither the value nor the flight while a build is
//! finishing. It cannot happen: the builder inserts the value before it leaves the flight, and a
//! thread looks for both under one hold of the table's lock. A flight's lock is never taken under
//! the table's.

use crate::sync::{Arc, Mutex, lock};
use foldhash::{HashMap, HashSet};

/// A value whose memory counts towards the bound. It may change; call [`Cache::trim`] if it grows.
pub(crate) trait Weigh {
    fn bytes(&self) -> usize;

    /// The part of that which other values may hold too, as addresses and sizes.
    fn shared_blocks(&self) -> &[(usize, usize)] {
        &[]
    }
}

/// What a model's plan cache holds and how it has fared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStats {
    /// Lookups that compiled nothing, those that waited for another thread's plan included.
    pub hits: u64,
    /// Lookups that set out to compile a plan.
    pub misses: u64,
    /// Plans dropped to stay within the bounds.
    pub evictions: u64,
    /// Plans held now.
    pub plans: usize,
    /// The memory of those plans and of the results they retain.
    pub bytes: usize,
}

pub(crate) struct Cache<V> {
    max_count: usize,
    max_bytes: usize,
    table: Mutex<Table<V>>,
}

struct Table<V> {
    entries: HashMap<Box<[u8]>, Entry<V>>,
    flights: HashMap<Box<[u8]>, Flight<V>>,
    clock: u64,
    stats: CacheStats,
}

struct Entry<V> {
    value: Arc<V>,
    used: u64,
}

struct Flight<V> {
    value: Arc<Mutex<Option<Arc<V>>>>,
    passengers: usize,
}

/// Leaves a flight, also on a panic. The last to leave removes it.
struct Seat<'a, V> {
    table: &'a Mutex<Table<V>>,
    key: &'a [u8],
}

impl<V> Drop for Seat<'_, V> {
    fn drop(&mut self) {
        let mut table = lock(self.table);
        let flight = table.flights.get_mut(self.key).expect("a seat has a flight");
        flight.passengers -= 1;
        if flight.passengers == 0 {
            let flight = table.flights.remove(self.key);
            drop(table);
            drop(flight);
        }
    }
}

impl<V: Weigh> Table<V> {
    fn hit(&mut self, key: &[u8]) -> Option<Arc<V>> {
        let entry = self.entries.get_mut(key)?;
        self.clock += 1;
        self.stats.hits += 1;
        entry.used = self.clock;
        Some(entry.value.clone())
    }

    fn bytes(&self) -> usize {
        let values = || self.entries.values().map(|entry| &entry.value);
        let mut seen = HashSet::default();
        let repeats =
            values().flat_map(|v| v.shared_blocks()).filter(|block| !seen.insert(block.0));
        let repeated: usize = repeats.map(|(_, size)| size).sum();
        values().map(|value| value.bytes()).sum::<usize>() - repeated
    }

    /// Returns what it evicted, to be dropped outside the lock.
    #[must_use]
    fn evict(&mut self, max_count: usize, max_bytes: usize) -> Vec<Entry<V>> {
        let mut evicted = Vec::new();
        while self.entries.len() > max_count || self.bytes() > max_bytes {
            // A value that could never fit goes first, so that it does not flush the others.
            let rank = |entry: &Entry<V>| (entry.value.bytes() <= max_bytes, entry.used);
            let victim = self.entries.iter().min_by_key(|(_, entry)| rank(entry));
            let key = victim.expect("an empty table is within bounds").0.clone();
            evicted.extend(self.entries.remove(&key));
            self.stats.evictions += 1;
        }
        evicted
    }
}

impl<V: Weigh> Cache<V> {
    pub fn new(max_count: usize, max_bytes: usize) -> Self {
        let table = Mutex::new(Table {
            entries: HashMap::default(),
            flights: HashMap::default(),
            clock: 0,
            stats: CacheStats::default(),
        });
        Self { max_count, max_bytes, table }
    }

    /// The value if it is ready. Never waits for a build.
    pub fn get(&self, key: &[u8]) -> Option<Arc<V>> {
        lock(&self.table).hit(key)
    }

    pub fn get_or_build<E>(
        &self,
        key: &[u8],
        build: impl FnOnce() -> Result<V, E>,
    ) -> Result<Arc<V>, E> {
        let mut table = lock(&self.table);
        if let Some(value) = table.hit(key) {
            return Ok(value);
        }
        let flight = table
            .flights
            .entry(key.into())
            .or_insert_with(|| Flight { value: Arc::new(Mutex::new(None)), passengers: 0 });
        flight.passengers += 1;
        let flight = flight.value.clone();
        drop(table);
        let _seat = Seat { table: &self.table, key };

        let mut built = lock(&flight);
        if let Some(value) = &*built {
            lock(&self.table).stats.hits += 1;
            return Ok(value.clone());
        }
        lock(&self.table).stats.misses += 1;
        let value = Arc::new(build()?);
        *built = Some(value.clone());

        let removed = self.store(key, value.clone());
        drop(built);
        drop(removed);
        Ok(value)
    }

    /// Adds a value that was built elsewhere.
    pub fn insert(&self, key: &[u8], value: Arc<V>) {
        drop(self.store(key, value));
    }

    /// Returns what had to make room, to be dropped outside the locks.
    #[must_use]
    fn store(&self, key: &[u8], value: Arc<V>) -> Vec<Entry<V>> {
        let mut table = lock(&self.table);
        table.clock += 1;
        let entry = Entry { value, used: table.clock };
        let replaced = table.entries.insert(key.into(), entry);
        let mut removed = table.evict(self.max_count, self.max_bytes);
        removed.extend(replaced);
        removed
    }

    /// Restores the bounds after a value has grown.
    pub fn trim(&self) {
        let evicted = lock(&self.table).evict(self.max_count, self.max_bytes);
        drop(evicted);
    }

    pub fn stats(&self) -> CacheStats {
        let table = lock(&self.table);
        CacheStats { plans: table.entries.len(), bytes: table.bytes(), ..table.stats }
    }
}
