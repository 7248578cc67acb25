//! NumPy's archives of named arrays.

use npyz::{NpyFile, Order, TypeChar, WriteOptions, WriterBuilder};
use parallel_graph::{BoxError, DType, Tensor, f16};
use std::fs::File;
use std::io::{BufReader, Cursor, Read, Write};
use std::path::Path;

/// Calls `$each!` with every numeric type: Rust's name, ours, and NumPy's kind.
macro_rules! numeric_types {
    ($each:ident) => {
        $each!(f16 F16 Float, f32 F32 Float, f64 F64 Float, bool Bool Bool,
            i8 I8 Int, i16 I16 Int, i32 I32 Int, i64 I64 Int,
            u8 U8 Uint, u16 U16 Uint, u32 U32 Uint, u64 U64 Uint)
    };
}

pub fn read(path: &Path) -> Result<Vec<(String, Tensor)>, BoxError> {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?)).map_err(|e| {
        format!("not a whole .npz file ({e}); write one with numpy.savez(FILE, NAME=array)")
    })?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let file = archive.by_index(index)?;
        let name = file.name()?;
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_string();
        let tensor =
            read_whole(BufReader::new(file)).map_err(|e| format!("array `{name}`: {e}"))?;
        arrays.push((name, tensor));
    }
    Ok(arrays)
}

/// The archive compares an entry with its checksum only once it has been read to the end.
fn read_whole(mut file: impl Read) -> Result<Tensor, BoxError> {
    let tensor = read_array(&mut file)?;
    match file.read(&mut [0])? {
        0 => Ok(tensor),
        _ => Err(format!("it has more data than its header's {tensor:?}").into()),
    }
}

fn read_array(file: impl Read) -> Result<Tensor, BoxError> {
    let array = NpyFile::new(file)?;
    let shape: Vec<_> = array.shape().iter().map(|&len| len as usize).collect();
    let npyz::DType::Plain(kind) = array.dtype() else {
        return Err("records are not supported".into());
    };
    macro_rules! read {
        ($($rust:ident $ours:ident $kind:ident),*) => {
            match (kind.type_char(), kind.size_field() as usize) {
                $((TypeChar::$kind, size) if size == size_of::<$rust>() => Tensor::new(&shape, &elements::<$rust>(array, &shape)?),)*
                (TypeChar::UnicodeStr, _) => Tensor::from_strings(&shape, elements(array, &shape)?),
                (TypeChar::ByteStr, _) => {
                    let strings = elements::<Vec<u8>>(array, &shape)?.into_iter().map(String::from_utf8);
                    Tensor::from_strings(&shape, strings.collect::<Result<_, _>>()?)
                }
                (TypeChar::Object, _) => return Err("it holds Python objects; convert it with .astype(str), or to a numeric type".into()),
                _ => return Err(format!("the type {kind} is not supported").into()),
            }
        };
    }
    Ok(numeric_types!(read)?)
}

/// In row-major order, although NumPy saves a transposed array column by column.
fn elements<T: npyz::Deserialize + Clone>(
    array: NpyFile<impl Read>,
    shape: &[usize],
) -> std::io::Result<Vec<T>> {
    let (order, strides) = (array.order(), array.strides().to_vec());
    let stored = array.into_vec::<T>()?;
    if order == Order::C {
        return Ok(stored);
    }
    let element = |mut index: usize| {
        let mut offset = 0;
        for (len, &stride) in shape.iter().zip(&strides).rev() {
            offset += index % len * stride as usize;
            index /= len;
        }
        stored[offset].clone()
    };
    Ok((0..stored.len()).map(element).collect())
}

/// The file is touched only once every array has been encoded.
pub fn write<'a>(
    path: &Path,
    arrays: impl Iterator<Item = (&'a str, &'a Tensor)>,
) -> Result<(), BoxError> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, tensor) in arrays {
        archive.start_file(format!("{name}.npy"), stored.large_file(true))?;
        write_array(&mut archive, tensor).map_err(|e| format!("array `{name}`: {e}"))?;
    }
    Ok(std::fs::write(path, archive.finish()?.into_inner())?)
}

fn write_array(file: impl Write, tensor: &Tensor) -> Result<(), BoxError> {
    let shape: Vec<_> = tensor.shape().iter().map(|&len| len as u64).collect();
    macro_rules! write {
        ($($rust:ident $ours:ident $kind:ident),*) => {
            match tensor.dtype() {
                $(DType::$ours => {
                    let options = WriteOptions::<$rust>::new().default_dtype().shape(&shape);
                    let mut writer = options.writer(file).begin_nd()?;
                    writer.extend(tensor.as_slice()?.iter().copied())?;
                    writer.finish()
                })*
                DType::String => {
                    let width = tensor.strings().iter().fold(1, |width, s| s.chars().count().max(width));
                    let kind = npyz::DType::Plain(format!("<U{width}").parse()?);
                    let mut writer = WriteOptions::<str>::new().dtype(kind).shape(&shape).writer(file).begin_nd()?;
                    tensor.strings().iter().try_for_each(|string| writer.push(string))?;
                    writer.finish()
                }
                other => return Err(format!("{other} cannot be written").into()),
            }
        };
    }
    Ok(numeric_types!(write)?)
}
