//! A created device: serialises calls to it, outlives what is made from it, and remembers what has
//! been uploaded to it.

use crate::error::catch;
use crate::sync::lock;
use crate::tensor::{Shape, Version, Watcher};
use crate::{BoxError, Buffer, DType, Device};
use foldhash::HashMap;
use std::any::Any;
use std::ops::Deref;
use std::sync::{Arc, Mutex, TryLockError};

/// Lets one call at a time through to a device that is not thread-safe.
struct Gate {
    /// Dropped before the device.
    garbage: Mutex<Vec<Box<dyn Any + Send>>>,
    device: Box<dyn Device>,
    turn: Option<Mutex<()>>,
}

impl Gate {
    /// Drops the garbage unless a call is under way, whose end will come here again. Never waiting
    /// means that a drop cannot deadlock, even inside a call to this device.
    fn sweep(&self) {
        while !lock(&self.garbage).is_empty() {
            let _turn = match self.turn.as_ref().map(Mutex::try_lock) {
                Some(Err(TryLockError::WouldBlock)) => return,
                turn => turn,
            };
            let garbage = std::mem::take(&mut *lock(&self.garbage));
            let free = || {
                drop(garbage);
                Ok(())
            };
            if let Err(cause) = catch(free) {
                tracing::warn!(%cause, "a device failed to free a program or buffer");
            }
        }
    }
}

/// Something made by a device. It keeps the device alive, and its drop counts as a call.
pub(crate) struct Made<T: Send + 'static> {
    value: Option<T>,
    gate: Arc<Gate>,
}

impl<T: Send> Deref for Made<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("only drop takes the value")
    }
}

impl<T: Send> Drop for Made<T> {
    fn drop(&mut self) {
        lock(&self.gate.garbage).push(Box::new(self.value.take()));
        self.gate.sweep();
    }
}

/// A tensor in a device's own memory.
pub(crate) struct Resident {
    pub dtype: DType,
    pub shape: Shape,
    pub buffer: Made<Buffer>,
}

impl Resident {
    pub fn size(&self) -> usize {
        self.dtype.size_of(&self.shape).unwrap_or(0)
    }
}

/// One version's copies on a device: as it is, and converted between f16 and f32.
type Copies = Arc<Mutex<[Option<Arc<Resident>>; 2]>>;

pub(crate) struct Instance {
    pub name: Arc<str>,
    pub has_memory: bool,
    pub needs_static_shapes: bool,
    gate: Arc<Gate>,
    /// By version number. An entry goes when its tensor is written to or dropped.
    uploads: Mutex<HashMap<u64, Copies>>,
}

impl Instance {
    pub fn new(name: &str, device: Box<dyn Device>) -> Self {
        let turn = (!device.is_thread_safe()).then(Mutex::default);
        Self {
            name: name.into(),
            has_memory: device.memory().is_some(),
            needs_static_shapes: device.needs_static_shapes(),
            gate: Arc::new(Gate { garbage: Mutex::default(), device, turn }),
            uploads: Mutex::default(),
        }
    }

    /// Calls the device in its turn, and catches its panic.
    pub fn call<T>(
        &self,
        f: impl FnOnce(&dyn Device) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        let turn = self.gate.turn.as_ref().map(lock);
        let result = catch(|| f(&*self.gate.device));
        drop(turn);
        self.gate.sweep();
        result
    }

    pub fn adopt<T: Send>(&self, value: T) -> Made<T> {
        Made { value: Some(value), gate: self.gate.clone() }
    }

    pub fn made<T: Send>(&self, made: &Made<T>) -> bool {
        Arc::ptr_eq(&self.gate, &made.gate)
    }

    /// The device's copy of a version. `upload` is called only if there is none yet.
    pub fn resident(
        self: &Arc<Self>,
        version: &Version,
        converted: bool,
        upload: impl FnOnce() -> Result<Arc<Resident>, BoxError>,
    ) -> Result<Arc<Resident>, BoxError> {
        let copies = lock(&self.uploads).entry(version.number()).or_default().clone();
        let copy = &mut lock(&copies)[usize::from(converted)];
        if let Some(resident) = copy {
            return Ok(resident.clone());
        }
        version.watch(Arc::<Self>::downgrade(self));
        Ok(copy.insert(upload()?).clone())
    }
}

impl Watcher for Instance {
    fn forget(&self, version: u64) {
        let copies = lock(&self.uploads).remove(&version);
        drop(copies);
    }
}
