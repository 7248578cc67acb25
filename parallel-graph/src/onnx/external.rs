//! Weights stored beside the model.

use super::proto::Entry;
use crate::sync::lock;
use crate::{DType, Error, Tensor};
use std::cell::RefCell;
use std::fs::{File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

/// A weight is left on disk if it and its file are this large. Such a file is kept open.
const LARGE_WEIGHT: usize = 64 << 10;
const LARGE_FILE: u64 = 128 << 20;

/// The only place a model may read external data from.
pub(crate) struct Folder {
    named: PathBuf,
    /// Where the model's file really is. A model hub's cache links a model and its data from one
    /// folder into another.
    real: PathBuf,
    large: RefCell<Vec<Arc<DataFile>>>,
}

struct DataFile {
    path: PathBuf,
    file: Mutex<File>,
    stamp: Stamp,
}

/// A file's length, and when it was last written to.
type Stamp = (u64, Option<SystemTime>);

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

/// Where one tensor's bytes are.
pub(crate) struct Extent {
    file: Arc<DataFile>,
    pub offset: u64,
    pub len: usize,
}

impl Extent {
    pub fn is_large(&self) -> bool {
        self.len >= LARGE_WEIGHT && self.file.stamp.0 >= LARGE_FILE
    }

    /// The file's path, if the file that was opened is still there as it was.
    #[cfg(feature = "ort")]
    pub fn path(&self) -> Option<&Path> {
        let DataFile { path, stamp: opened, .. } = &*self.file;
        path.metadata().is_ok_and(|now| stamp(&now) == *opened).then_some(path)
    }

    pub fn read(&self, dtype: DType, shape: &[usize]) -> Result<Tensor, Error> {
        let mut tensor = Tensor::zeros(dtype, shape)?;
        let (mut file, io) = (lock(&self.file.file), Error::io(&self.file.path));
        file.seek(SeekFrom::Start(self.offset)).map_err(&io)?;
        let read = tensor.view_mut()?.read_from(&mut *file);
        if stamp(&file.metadata().map_err(&io)?) != self.file.stamp {
            return Err(io(io::Error::other("it has changed since the model was loaded")));
        }
        read.map(|()| tensor).map_err(io)
    }
}

impl Folder {
    pub fn of(model: &Path) -> Result<Self, Error> {
        let io = Error::io(model);
        let mut named = std::path::absolute(model).map_err(&io)?;
        let mut real = model.canonicalize().map_err(&io)?;
        named.pop();
        real.pop();
        let named = named.canonicalize().map_err(&io)?;
        Ok(Self { named, real, large: RefCell::default() })
    }

    /// Finds the `size` bytes that a tensor's `external_data` entries point to.
    pub fn locate(&self, entries: &[Entry], size: usize) -> Result<Extent, String> {
        let entry = |key| entries.iter().find(|e| e.key == key).map(|e| &*e.value);
        let number = |key| {
            let parse = |text: &str| text.trim().parse::<u64>();
            let number = entry(key).map(parse).transpose();
            number.map_err(|e| format!("external data {key}: {e}"))
        };
        let location = entry("location").ok_or("its external data has no location")?;
        let io = |e: io::Error| format!("external data `{location}`: {e}");
        let outside = || format!("external data `{location}` is outside the model's folder");

        let plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(location).components().all(plain) {
            return Err(outside());
        }
        let path = self.named.join(location).canonicalize().map_err(io)?;
        if !path.starts_with(&self.named) && !path.starts_with(&self.real) {
            return Err(outside());
        }

        let offset = number("offset")?.unwrap_or(0);
        let metadata = path.metadata().map_err(io)?;
        let there = metadata.len().saturating_sub(offset);
        let length = number("length")?.unwrap_or(size as u64);
        if !metadata.is_file() || length != size as u64 || there < length {
            let found = if length == size as u64 { there } else { length };
            return Err(format!("it takes {size} bytes, but `{location}` gives it {found}"));
        }
        let mut large = self.large.borrow_mut();
        if let Some(file) = large.iter().find(|file| file.path == path) {
            return Ok(Extent { file: file.clone(), offset, len: size });
        }
        let file = Mutex::new(File::open(&path).map_err(io)?);
        let file = Arc::new(DataFile { path, file, stamp: stamp(&metadata) });
        large.extend((metadata.len() >= LARGE_FILE).then(|| file.clone()));
        Ok(Extent { file, offset, len: size })
    }
}
