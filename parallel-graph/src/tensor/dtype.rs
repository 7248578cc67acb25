//! Element types.

use half::{bf16, f16};
use std::fmt;

macro_rules! dtypes {
    ($($variant:ident = $code:literal, $bits:literal, $name:literal;)*) => {
        /// The type of a tensor's elements. The discriminants are ONNX's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant = $code,)*
        }

        impl DType {
            /// The type with this ONNX code, as found in the `to` attribute of `Cast`.
            pub fn from_code(code: i64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// Bits per element. Types of under 8 bits are packed; strings count as 0.
            pub fn bits(self) -> usize {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $name,)*
                })
            }
        }
    };
}

dtypes! {
    F32 = 1, 32, "f32";
    U8 = 2, 8, "u8";
    I8 = 3, 8, "i8";
    U16 = 4, 16, "u16";
    I16 = 5, 16, "i16";
    I32 = 6, 32, "i32";
    I64 = 7, 64, "i64";
    String = 8, 0, "string";
    Bool = 9, 8, "bool";
    F16 = 10, 16, "f16";
    F64 = 11, 64, "f64";
    U32 = 12, 32, "u32";
    U64 = 13, 64, "u64";
    Complex64 = 14, 64, "complex64";
    Complex128 = 15, 128, "complex128";
    BF16 = 16, 16, "bf16";
    F8E4M3FN = 17, 8, "f8e4m3fn";
    F8E4M3FNUZ = 18, 8, "f8e4m3fnuz";
    F8E5M2 = 19, 8, "f8e5m2";
    F8E5M2FNUZ = 20, 8, "f8e5m2fnuz";
    U4 = 21, 4, "u4";
    I4 = 22, 4, "i4";
    F4E2M1 = 23, 4, "f4e2m1";
    F8E8M0 = 24, 8, "f8e8m0";
    U2 = 25, 2, "u2";
    I2 = 26, 2, "i2";
}

impl DType {
    /// The bytes that a tensor of this type and shape takes, or `None` if no allocation could
    /// hold it.
    pub(crate) fn size_of(self, shape: &[usize]) -> Option<usize> {
        // Engines multiply the other axes of an empty tensor too, so those must not overflow.
        let bits =
            shape.iter().try_fold(self.bits().max(1), |bits, &dim| bits.checked_mul(dim.max(1)))?;
        isize::try_from(bits).ok()?;
        Some((shape.iter().product::<usize>() * self.bits()).div_ceil(8))
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that a tensor can hold as a slice.
pub trait Element:
    bytemuck::NoUninit + bytemuck::CheckedBitPattern + Send + Sync + sealed::Sealed
{
    /// The matching element type.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64, bool => Bool);
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64);
elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64);
