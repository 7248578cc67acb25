//! Weights stored beside the model.

use super::proto::Entry;
use crate::Error;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

/// The only place a model may read external data from.
pub(crate) struct Folder {
    named: PathBuf,
    /// Where the model's file really is. A model hub's cache links a model and its data from one
    /// folder into another.
    real: PathBuf,
}

impl Folder {
    pub fn of(model: &Path) -> Result<Self, Error> {
        let io = Error::io(model);
        let mut named = std::path::absolute(model).map_err(&io)?;
        let mut real = model.canonicalize().map_err(&io)?;
        named.pop();
        real.pop();
        let named = named.canonicalize().map_err(&io)?;
        Ok(Self { named, real })
    }

    /// Reads the `size` bytes that a tensor's `external_data` entries point to.
    pub fn read(&self, entries: &[Entry], size: usize) -> Result<Vec<u8>, String> {
        let entry = |key| entries.iter().find(|e| e.key == key).map(|e| &*e.value);
        let number = |key| {
            let parse = |text: &str| text.trim().parse::<u64>();
            let number = entry(key).map(parse).transpose();
            number.map_err(|e| format!("external data {key}: {e}"))
        };
        let location = entry("location").ok_or("its external data has no location")?;
        let io = |e: std::io::Error| format!("external data `{location}`: {e}");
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
        let mut file = File::open(path).map_err(io)?;
        let mut bytes = vec![0; size];
        file.seek(SeekFrom::Start(offset)).map_err(io)?;
        file.read_exact(&mut bytes).map_err(io)?;
        Ok(bytes)
    }
}
