//! ONNX Runtime's tensors. The invariants cited are those of [`super::runtime`].

use super::runtime::{Owned, Runtime, create, ort};
use crate::tensor::{Shape, Storage};
use crate::{BoxError, DType, Tensor, TensorMut, TensorView};
use ort_sys::{
    ONNXTensorElementDataType as Type, OrtAllocator, OrtAllocatorType, OrtApi, OrtMemType,
    OrtMemoryInfo, OrtValue,
};
use std::ffi::CString;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Arc;

/// A tensor that may point into memory borrowed for `'a`.
pub(super) struct Value<'a>(pub Owned<OrtValue>, PhantomData<&'a ()>);

/// The codes that the C API and ONNX disagree on: the API's, then ONNX's.
const RENUMBERED: [(i32, DType); 3] = [(24, DType::U2), (25, DType::I2), (26, DType::F8E8M0)];

fn element_type(dtype: DType) -> Type {
    let code = RENUMBERED.iter().find(|pair| pair.1 == dtype).map_or(dtype as i32, |pair| pair.0);
    // SAFETY: the enum is `repr(i32)` with a variant for each of 0 to 26, as far as `DType` goes.
    unsafe { std::mem::transmute::<i32, Type>(code) }
}

fn dims(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&len| len as i64).collect()
}

impl Runtime {
    pub fn host_memory(self: &Arc<Self>) -> Result<Owned<OrtMemoryInfo>, BoxError> {
        let (allocator, kind) =
            (OrtAllocatorType::OrtDeviceAllocator, OrtMemType::OrtMemTypeDefault);
        // SAFETY: the call takes no pointers but the one it fills.
        unsafe { create!(self, CreateCpuMemoryInfo(allocator, kind), ReleaseMemoryInfo) }
    }

    pub fn host_allocator(&self) -> Result<*mut OrtAllocator, BoxError> {
        let mut allocator = null_mut();
        // SAFETY: the call takes no pointers but the one it fills, with a static of the library.
        unsafe { ort!(self, GetAllocatorWithDefaultOptions(&mut allocator)) }?;
        Ok(allocator)
    }
}

impl<'a> Value<'a> {
    pub fn new(value: Owned<OrtValue>) -> Self {
        Self(value, PhantomData)
    }

    /// # Safety
    /// `allocator` outlives the value.
    pub unsafe fn allocate(
        runtime: &Arc<Runtime>,
        allocator: *mut OrtAllocator,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self, BoxError> {
        let (dims, ty) = (dims(shape), element_type(dtype));
        // SAFETY: the caller's promise, and `dims` has the length given.
        unsafe {
            create!(
                runtime,
                CreateTensorAsOrtValue(allocator, dims.as_ptr(), dims.len(), ty),
                ReleaseValue
            )
        }
        .map(Self::new)
    }

    /// # Safety
    /// `bytes` is valid for `'a`, and is writable if the value is used as an output.
    unsafe fn over(
        runtime: &Arc<Runtime>,
        bytes: *mut [u8],
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self, BoxError> {
        let (memory, dims, ty) = (runtime.host_memory()?, dims(shape), element_type(dtype));
        // SAFETY: the caller's promise. The call checks the length against the shape, and copies
        // the memory info.
        unsafe {
            create!(
                runtime,
                CreateTensorWithDataAsOrtValue(
                    memory.ptr,
                    bytes.cast(),
                    bytes.len(),
                    dims.as_ptr(),
                    dims.len(),
                    ty
                ),
                ReleaseValue
            )
        }
        .map(Self::new)
    }

    /// A value to read. Only strings are copied.
    pub fn reading(runtime: &Arc<Runtime>, view: &TensorView<'a>) -> Result<Self, BoxError> {
        if view.dtype() != DType::String {
            let bytes = std::ptr::from_ref(view.as_bytes()).cast_mut();
            // SAFETY: the bytes are borrowed for `'a`, and ONNX Runtime never writes to an input.
            return unsafe { Self::over(runtime, bytes, view.dtype(), view.shape()) };
        }
        let strings = view.strings().iter().map(|string| CString::new(&**string));
        let strings = strings.collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = strings.iter().map(|string| string.as_ptr()).collect();
        // SAFETY: the allocator is static, and the strings are copied while `strings` lives.
        unsafe {
            let value =
                Self::allocate(runtime, runtime.host_allocator()?, DType::String, view.shape())?;
            ort!(runtime, FillStringTensor(value.0.ptr, pointers.as_ptr(), pointers.len()))?;
            Ok(value)
        }
    }

    /// A value to write.
    pub fn writing(
        runtime: &Arc<Runtime>,
        mut to: TensorMut<'a>,
        shape: &[usize],
    ) -> Result<Self, BoxError> {
        // SAFETY: the bytes are borrowed mutably for `'a`.
        unsafe { Self::over(runtime, to.as_raw(), to.dtype(), shape) }
    }

    pub fn fact(&self) -> Result<(DType, Shape), BoxError> {
        let runtime = &self.0.runtime;
        let (mut code, mut rank) = (0i32, 0);
        // SAFETY: the value is live (2), and `dims` has the length given. The type is received as
        // an integer, since a newer library may know more than the enum does.
        let dims = unsafe {
            let info =
                create!(runtime, GetTensorTypeAndShape(self.0.ptr), ReleaseTensorTypeAndShapeInfo)?;
            ort!(runtime, GetTensorElementType(info.ptr, (&raw mut code).cast()))?;
            ort!(runtime, GetDimensionsCount(info.ptr, &mut rank))?;
            let mut dims = vec![0; rank];
            ort!(runtime, GetDimensions(info.ptr, dims.as_mut_ptr(), rank))?;
            dims
        };
        let dtype = RENUMBERED.iter().find(|pair| pair.0 == code).map(|pair| pair.1);
        let dtype =
            dtype.or(DType::from_code(code.into())).ok_or("an output has an unknown type")?;
        Ok((dtype, dims.into_iter().map(usize::try_from).collect::<Result<_, _>>()?))
    }

    /// The value as a tensor, which keeps neither its session nor the environment alive. Also
    /// returns the bytes that had to be copied.
    ///
    /// # Safety
    /// The value is the result of a run with no arena, in host memory. If it shares the memory of
    /// a run's input, weight or other output, `is_borrowed` says so, given its address.
    pub unsafe fn into_tensor(
        self,
        is_borrowed: impl Fn(*const u8) -> bool,
    ) -> Result<(Tensor, usize), BoxError> {
        let (runtime, (dtype, shape)) = (&self.0.runtime, self.fact()?);
        if dtype == DType::String {
            let strings = (0..shape.iter().product()).map(|index| self.string(index));
            let tensor = Tensor::from_strings(&shape, strings.collect::<Result<_, _>>()?)?;
            let size = tensor.size();
            return Ok((tensor, size));
        }
        let Some(len) = dtype.size_of(&shape).filter(|&len| len > 0) else {
            return Ok((Tensor::zeros(dtype, &shape)?, 0));
        };
        let mut data = null_mut();
        // SAFETY: the value is live (2).
        unsafe { ort!(runtime, GetTensorMutableData(self.0.ptr, &mut data)) }?;
        let bytes = std::ptr::slice_from_raw_parts(data.cast_const().cast(), len);
        let result = Allocated { api: runtime.api, bytes, value: self.0.into_raw() };
        // Copying booleans checks them.
        if dtype == DType::Bool || is_borrowed(bytes.cast()) {
            return Ok((Tensor::from_bytes(dtype, &shape, result.bytes())?, len));
        }
        Ok((Tensor::from_storage(dtype, &shape, Box::new(result)), 0))
    }

    fn string(&self, index: usize) -> Result<String, BoxError> {
        let (runtime, mut len) = (&self.0.runtime, 0);
        // SAFETY: both calls check the type and the index, and `bytes` has the length given.
        unsafe {
            ort!(runtime, GetStringTensorElementLength(self.0.ptr, index, &mut len))?;
            let mut bytes = vec![0u8; len];
            ort!(
                runtime,
                GetStringTensorElement(self.0.ptr, len, index, bytes.as_mut_ptr().cast())
            )?;
            Ok(String::from_utf8(bytes)?)
        }
    }
}

/// A result in memory that ONNX Runtime allocated. It holds a counted reference to its allocator,
/// which is plain `malloc`, so it can outlive the session and the environment.
struct Allocated {
    api: &'static OrtApi,
    value: *mut OrtValue,
    bytes: *const [u8],
}

// SAFETY: the value is not tied to a thread, and is never written to again.
unsafe impl Send for Allocated {}
// SAFETY: as for `Send`.
unsafe impl Sync for Allocated {}

impl Storage for Allocated {
    fn bytes(&self) -> &[u8] {
        // SAFETY: these are the value's elements, which live as long as it does.
        unsafe { &*self.bytes }
    }

    /// Two results may be one value, so a write goes to a copy.
    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        None
    }
}

impl Drop for Allocated {
    fn drop(&mut self) {
        // SAFETY: the value is ours to release, and the library is never unloaded (1).
        unsafe { (self.api.ReleaseValue)(self.value) };
    }
}
