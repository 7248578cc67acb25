//! PNG files of any colour type and depth, as 16-bit samples.

use std::io::{BufRead, Seek};

use png::{BitDepth, ColorType, Info};

/// Bounds the memory that a small file can ask for, at about 4 GiB.
const MOST_PIXELS: u64 = 1 << 27;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("not a valid PNG image: {0}")]
    Decoding(#[from] png::DecodingError),
    #[error("the image cannot be encoded: {0}")]
    Encoding(#[from] png::EncodingError),
    #[error("{0} x {1} pixels are past the limit of {MOST_PIXELS}")]
    TooLarge(u32, u32),
    #[error("the image is animated, and only still images can be blurred")]
    Animated,
}

/// Grey or RGB pixels, with or without alpha, that had 8 or 16 bits for each sample.
pub struct Image {
    /// The size, the format, and the colour space and orientation of the file.
    pub info: Info<'static>,
    /// Row by row, with the channels of a pixel together.
    pub samples: Vec<u16>,
}

impl Image {
    /// Reads a file. A palette, a transparent colour and depths under 8 bits are expanded.
    pub fn decode(file: impl BufRead + Seek) -> Result<Self, Error> {
        let mut decoder = png::Decoder::new(file);
        decoder.set_transformations(png::Transformations::EXPAND);
        let (width, height) = decoder.read_header_info()?.size();
        let too_large = Error::TooLarge(width, height);
        if u64::from(width) * u64::from(height) > MOST_PIXELS {
            return Err(too_large);
        }
        let mut reader = decoder.read_info()?;
        if reader.info().is_animated() {
            return Err(Error::Animated);
        }
        let mut bytes = vec![0; reader.output_buffer_size().ok_or(too_large)?];
        reader.next_frame(&mut bytes)?;

        let (file, mut info) = (reader.info(), Info::with_size(width, height));
        (info.color_type, info.bit_depth) = reader.output_color_type();
        (info.srgb, info.icc_profile) = (file.srgb, file.icc_profile.clone());
        (info.source_gamma, info.source_chromaticities) = (file.gamma(), file.chromaticities());
        (info.pixel_dims, info.exif_metadata) = (file.pixel_dims, file.exif_metadata.clone());
        let samples = match info.bit_depth {
            BitDepth::Sixteen => parallel::map(parallel::chunks(&bytes, 2), |pair| {
                u16::from_be_bytes([pair[0], pair[1]])
            }),
            _ => parallel::map(&bytes, |&byte| byte.into()),
        };
        Ok(Self { info, samples })
    }

    /// The bytes of a file.
    pub fn encode(&self) -> Result<Vec<u8>, Error> {
        let bytes: Vec<u8> = match self.info.bit_depth {
            BitDepth::Sixteen => {
                self.samples.iter().flat_map(|sample| sample.to_be_bytes()).collect()
            }
            _ => self.samples.iter().map(|&sample| sample as u8).collect(),
        };
        let mut file = Vec::new();
        let mut writer = png::Encoder::with_info(&mut file, self.info.clone())?.write_header()?;
        writer.write_image_data(&bytes)?;
        writer.finish()?;
        Ok(file)
    }

    /// The height and the width.
    pub fn shape(&self) -> [usize; 2] {
        [self.info.height as usize, self.info.width as usize]
    }

    pub fn channels(&self) -> usize {
        self.info.color_type.samples()
    }

    /// Whether the last channel is alpha.
    pub fn has_alpha(&self) -> bool {
        matches!(self.info.color_type, ColorType::GrayscaleAlpha | ColorType::Rgba)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use BitDepth::{Eight, Four, One, Sixteen, Two};
    use ColorType::{Grayscale, GrayscaleAlpha, Indexed, Rgb, Rgba};
    use std::io::Cursor;

    /// A file of one pixel. Colour 1 of its palette is half transparent.
    fn file(color: ColorType, depth: BitDepth, pixel: &[u8]) -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, 1, 1);
        encoder.set_color(color);
        encoder.set_depth(depth);
        encoder.set_source_gamma(png::ScaledFloat::new(0.5));
        if color == Indexed {
            encoder.set_palette(&[0, 0, 0, 10, 20, 30]);
            encoder.set_trns(&[255, 128]);
        }
        encoder.write_header().unwrap().write_image_data(pixel).unwrap();
        file
    }

    #[test]
    fn every_colour_type_and_depth_is_read_and_written() {
        let cases: [(_, _, &[u8], &[u16]); 15] = [
            (Grayscale, One, &[0x80], &[255]),
            (Grayscale, Two, &[0x40], &[85]),
            (Grayscale, Four, &[0x10], &[17]),
            (Grayscale, Eight, &[9], &[9]),
            (Grayscale, Sixteen, &[1, 2], &[258]),
            (GrayscaleAlpha, Eight, &[1, 2], &[1, 2]),
            (GrayscaleAlpha, Sixteen, &[1, 2, 0, 3], &[258, 3]),
            (Rgb, Eight, &[1, 2, 3], &[1, 2, 3]),
            (Rgb, Sixteen, &[1, 0, 2, 0, 3, 0], &[256, 512, 768]),
            (Rgba, Eight, &[1, 2, 3, 4], &[1, 2, 3, 4]),
            (Rgba, Sixteen, &[0, 1, 0, 2, 0, 3, 255, 255], &[1, 2, 3, 65_535]),
            (Indexed, One, &[0x80], &[10, 20, 30, 128]),
            (Indexed, Two, &[0x40], &[10, 20, 30, 128]),
            (Indexed, Four, &[0x10], &[10, 20, 30, 128]),
            (Indexed, Eight, &[1], &[10, 20, 30, 128]),
        ];
        for (color, depth, pixel, samples) in cases {
            let image = Image::decode(Cursor::new(file(color, depth, pixel))).unwrap();
            let again = Image::decode(Cursor::new(image.encode().unwrap())).unwrap();
            assert_eq!([image.samples, again.samples], [samples; 2], "{color:?}, {depth:?}");
            assert_eq!(again.info.source_gamma, Some(png::ScaledFloat::new(0.5)));
        }
    }

    #[test]
    fn a_cut_file_and_a_huge_image_are_refused() {
        let whole = file(Rgb, Eight, &[1, 2, 3]);
        for len in [0, 20, whole.len() - 20] {
            assert!(matches!(Image::decode(Cursor::new(&whole[..len])), Err(Error::Decoding(_))));
        }
        let mut huge = Vec::new();
        drop(png::Encoder::new(&mut huge, 1 << 20, 1 << 20).write_header().unwrap());
        assert!(matches!(Image::decode(Cursor::new(huge)), Err(Error::TooLarge(..))));
    }
}
