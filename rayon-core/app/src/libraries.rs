//! Crates that build quickly, each of which uses rayon in its own way.

use crate::{Job, Run, floats, mix, numbers};
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, io};

pub(crate) const JOBS: &[Job] = &[
    Job { name: "ndarray-zip", sizes: &[64, 384, 2048], prepare: ndarray_zip },
    Job { name: "ndarray-rows", sizes: &[64, 512, 3072], prepare: ndarray_rows },
    Job { name: "image", sizes: &[32, 256, 1536], prepare: image_pixels },
    Job { name: "blake3", sizes: &[32 << 10, 512 << 10, 16 << 20], prepare: blake3_hash },
    Job { name: "hashbrown", sizes: &[500, 50_000, 1_000_000], prepare: hashbrown_values },
    Job { name: "indexmap", sizes: &[100, 5_000, 200_000], prepare: indexmap_collect },
    Job { name: "rdst", sizes: &[1_000, 50_000, 2_000_000], prepare: rdst_sort },
    Job { name: "paralight", sizes: &[1_000, 50_000, 2_000_000], prepare: paralight_sum },
    Job { name: "spindle", sizes: &[256, 16_384, 524_288], prepare: spindle_steps },
    Job { name: "rayon-tlsctx", sizes: &[500, 30_000, 1_000_000], prepare: tlsctx_histogram },
    Job { name: "jwalk", sizes: &[2, 30, 600], prepare: jwalk_tree },
    Job { name: "exr", sizes: &[32, 96, 384], prepare: exr_write },
];

/// An unindexed iterator.
fn ndarray_zip(side: usize) -> Run {
    let x = ndarray::Array::from_shape_vec((side, side), floats(side * side)).unwrap();
    let mut y = x.clone();
    Box::new(move |output| {
        ndarray::Zip::from(&mut y).and(&x).par_for_each(|y, &x| *y = 3.0 * x + 1.0);
        output.record_floats(y.as_slice().unwrap());
    })
}

/// An indexed iterator.
fn ndarray_rows(side: usize) -> Run {
    let matrix = ndarray::Array::from_shape_vec((side, side), floats(side * side)).unwrap();
    let vector = ndarray::Array::from(floats(side));
    Box::new(move |output| {
        let rows = matrix.axis_iter(ndarray::Axis(0)).into_par_iter();
        output.record_floats(&rows.map(|row| row.dot(&vector)).collect::<Vec<_>>());
    })
}

fn image_pixels(side: usize) -> Run {
    let mut image = image::RgbImage::new(side as u32, side as u32);
    Box::new(move |output| {
        image.par_enumerate_pixels_mut().for_each(|(x, y, pixel)| {
            *pixel = image::Rgb([x as u8, y as u8, (x * y / 7) as u8]);
        });
        output.record(image.as_raw());
    })
}

/// Recursive `join`s of `rayon-core`.
fn blake3_hash(len: usize) -> Run {
    let bytes: Vec<u8> = numbers(len / 4).iter().flat_map(|number| number.to_le_bytes()).collect();
    Box::new(move |output| output.record(blake3::Hasher::new().update_rayon(&bytes).finalize()))
}

fn hashbrown_values(len: usize) -> Run {
    let map: hashbrown::HashMap<usize, u32> = numbers(len).into_iter().enumerate().collect();
    Box::new(move |output| {
        output.record(map.par_values().map(|&value| mix(value) >> 32).sum::<u64>());
    })
}

fn indexmap_collect(len: usize) -> Run {
    let keys = numbers(len);
    Box::new(move |output| {
        let map: indexmap::IndexMap<u32, u64> = keys.par_iter().map(|&k| (k, mix(k))).collect();
        output.record(map.as_slice());
    })
}

/// Nested iterators and `par_bridge`, sized by `current_num_threads`.
fn rdst_sort(len: usize) -> Run {
    let numbers = numbers(len);
    Box::new(move |output| {
        let mut sorted = numbers.clone();
        rdst::RadixSort::radix_sort_unstable(&mut sorted);
        output.record(sorted);
    })
}

/// A `scope` with a task for each thread.
fn paralight_sum(len: usize) -> Run {
    use paralight::prelude::{
        ExactParallelSourceExt, IntoExactParallelRefSource, ParallelIteratorExt, RangeStrategy,
        RayonThreadPool, ThreadCount,
    };
    let numbers = numbers(len);
    Box::new(move |output| {
        let threads = ThreadCount::try_from(rayon::current_num_threads()).unwrap();
        let pool = RayonThreadPool::new_global(threads, RangeStrategy::Fixed);
        let items =
            IntoExactParallelRefSource::par_iter(numbers.as_slice()).with_thread_pool(&pool);
        output.record(items.map(|&number| mix(number) >> 32).sum::<u64>());
    })
}

/// The tasks of a `scope` spin while its body gives them loops.
fn spindle_steps(len: usize) -> Run {
    let start = numbers(len);
    Box::new(move |output| {
        let mut numbers = start.clone();
        spindle::with_lock(rayon::current_num_threads(), || {
            for _ in 0..4 {
                spindle::for_each(8, numbers.par_iter_mut(), |x| *x = (mix(*x) >> 32) as u32);
            }
        });
        output.record(numbers);
    })
}

/// Unlocked buffers, found by `current_thread_index`.
fn tlsctx_histogram(len: usize) -> Run {
    let numbers = numbers(len);
    Box::new(move |output| {
        let counts = rayon_tlsctx::ThreadLocalCtx::new(|| [0_u32; 16]);
        numbers.par_chunks(64).for_each(|chunk| {
            // SAFETY: only one pool uses `counts`.
            let mut counts = unsafe { counts.get() };
            chunk.iter().for_each(|&number| counts[(mix(number) >> 60) as usize] += 1);
        });
        let add = |a: [u32; 16], b: [u32; 16]| std::array::from_fn(|bin| a[bin] + b[bin]);
        output.record(counts.into_iter().reduce(add));
    })
}

/// A temporary tree of directories, with four files in each.
struct Tree(PathBuf);

impl Tree {
    fn new(directories: usize) -> io::Result<Self> {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("tree-{}-{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let tree = Self(std::env::temp_dir().join(name));
        for index in 0..directories {
            let directory = tree.0.join(format!("{}/{index}", index % 8));
            fs::create_dir_all(&directory)?;
            (0..4).try_for_each(|file| fs::write(directory.join(file.to_string()), ""))?;
        }
        Ok(tree)
    }

    fn root(&self) -> &Path {
        &self.0
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// `spawn` on the current pool, with `par_bridge` in it, while the caller reads a channel.
fn jwalk_tree(directories: usize) -> Run {
    let tree = Tree::new(directories).unwrap();
    Box::new(move |output| {
        let mut walk = jwalk::WalkDir::new(tree.root()).sort(true).min_depth(1);
        // A pool's only thread cannot wait for a job, on rayon either.
        if rayon::current_thread_index().is_some() && rayon::current_num_threads() == 1 {
            walk = walk.parallelism(jwalk::Parallelism::Serial);
        }
        for entry in walk {
            output.record(entry.unwrap().file_name);
        }
    })
}

/// A new pool with named threads for each file, and `spawn` with a channel for each block.
fn exr_write(side: usize) -> Run {
    use exr::prelude::{Encoding, Image, SpecificChannels, Vec2, WritableImage};
    let values = floats(side * side);
    Box::new(move |output| {
        let pixels = SpecificChannels::rgb(|Vec2(x, y): Vec2<usize>| {
            (values[y * side + x], x as f32, y as f32)
        });
        let image = Image::from_encoded_channels((side, side), Encoding::SMALL_LOSSLESS, pixels);
        let mut file = Vec::new();
        image.write().to_buffered(io::Cursor::new(&mut file)).unwrap();
        output.record(file);
    })
}
