//! A Gaussian blur, tile by tile: first along the rows into a scratch buffer, then down it.

use indicatif::ProgressBar;
use parallel::Scratch;

use crate::image::Image;

/// The side of a tile, in pixels.
const SIDE: usize = 128;

/// What a thread needs for one tile.
#[derive(Default)]
struct Buffers {
    /// One row of the image across the tile and its margins, or one row of the result.
    line: Vec<f32>,
    /// The tile and its upper and lower margins, blurred along the rows.
    rows: Vec<f32>,
}

/// The weights of the pixels within three `sigma` on either side. Their sum is 1.
fn weights(sigma: f32) -> Vec<f32> {
    let radius = (3.0 * sigma).ceil() as i32;
    let bell = (-radius..=radius).map(|x| (-0.5 * (x as f32 / sigma).powi(2)).exp());
    let total: f32 = bell.clone().sum();
    bell.map(|weight| weight / total).collect()
}

/// Appends `len` weighted sums to `out`, whose terms lie `step` apart in `from`.
fn convolve(out: &mut Vec<f32>, len: usize, from: &[f32], step: usize, weights: &[f32]) {
    let start = out.len();
    out.resize(start + len, 0.0);
    for (tap, weight) in weights.iter().enumerate() {
        out[start..].iter_mut().zip(&from[tap * step..]).for_each(|(sum, x)| *sum += weight * x);
    }
}

/// Changes the colours of each pixel by its alpha, which is its last channel.
fn apply_alpha(line: &mut [f32], channels: usize, change: impl Fn(f32, f32) -> f32) {
    for (alpha, colours) in line.chunks_exact_mut(channels).filter_map(<[f32]>::split_last_mut) {
        colours.iter_mut().for_each(|colour| *colour = change(*colour, *alpha));
    }
}

/// The samples of the blurred image. Edge pixels repeat outwards, and colours count by their alpha,
/// so those of transparent pixels do not show.
pub fn blur(image: &Image, sigma: f32, progress: &ProgressBar) -> Vec<u16> {
    let ([height, width], channels) = (image.shape(), image.channels());
    let weights = weights(sigma);
    let (radius, stride) = (weights.len() / 2, width * channels);
    let clamp = |shifted: usize, len: usize| shifted.saturating_sub(radius).min(len - 1);

    let mut result = vec![0; image.samples.len()];
    let tiles = parallel::tiles_mut(&mut result, [height, stride], stride, [SIDE, SIDE * channels]);
    let scratch = Scratch::<Buffers>::default();
    progress.set_length(image.samples.len() as u64);

    parallel::for_each(tiles, |mut tile| {
        let (ys, columns) = (tile.rows(), tile.columns());
        let (xs, len) = (columns.start / channels..columns.end / channels, columns.len());
        scratch.with(|Buffers { line, rows }| {
            rows.clear();
            for y in ys.start..ys.end + 2 * radius {
                let row = &image.samples[clamp(y, height) * stride..];
                let pixel = |x| &row[clamp(x, width) * channels..][..channels];
                line.clear();
                line.extend((xs.start..xs.end + 2 * radius).flat_map(pixel).map(|&s| f32::from(s)));
                if image.has_alpha() {
                    apply_alpha(line, channels, |colour, alpha| colour * alpha);
                }
                convolve(rows, len, line, channels, &weights);
            }
            for (y, out) in tile.rows_mut().enumerate() {
                line.clear();
                convolve(line, len, &rows[y * len..], len, &weights);
                if image.has_alpha() {
                    apply_alpha(line, channels, |sum, alpha| sum / alpha.max(f32::MIN_POSITIVE));
                }
                out.iter_mut().zip(&*line).for_each(|(out, sum)| *out = sum.round() as u16);
            }
        });
        progress.inc((ys.len() * len) as u64);
    });
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use png::ColorType;

    fn image([height, width]: [usize; 2], color: ColorType, samples: Vec<u16>) -> Image {
        let mut info = png::Info::with_size(width as u32, height as u32);
        info.color_type = color;
        Image { info, samples }
    }

    #[test]
    fn tiles_give_what_the_definition_gives() {
        let (mut rng, weights) = (fastrand::Rng::with_seed(1), weights(0.6));
        for [height, width] in [[1, 1], [2, 300], [SIDE + 3, SIDE + 1]] {
            let samples = (0..height * width * 3).map(|_| rng.u16(..)).collect();
            let (image, bar) =
                (image([height, width], ColorType::Rgb, samples), ProgressBar::hidden());
            let blurred = blur(&image, 0.6, &bar);
            assert_eq!(Some(bar.position()), bar.length());
            for ([y, x, channel], sample) in parallel::grid([height, width, 3]).zip(blurred) {
                let term = |[dy, dx]: [usize; 2]| {
                    let [y, x] =
                        [(y + dy).clamp(2, height + 1) - 2, (x + dx).clamp(2, width + 1) - 2];
                    weights[dy]
                        * weights[dx]
                        * f32::from(image.samples[(y * width + x) * 3 + channel])
                };
                let exact: f32 = parallel::grid([5, 5]).map(term).sum();
                assert!((exact - f32::from(sample)).abs() < 0.6, "at {y}, {x}");
            }
        }
    }

    #[test]
    fn the_colour_of_a_transparent_pixel_does_not_show() {
        let image = image([1, 2], ColorType::GrayscaleAlpha, vec![40, 255, 255, 0]);
        let blurred = blur(&image, 2.0, &ProgressBar::hidden());
        assert_eq!([blurred[0], blurred[2], blurred[1] + blurred[3]], [40, 40, 255]);
    }
}
