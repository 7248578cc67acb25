//! Where the positions of an array lie in memory.

use ndarray::Dimension;

/// Evenly spaced things: one axis, or neighbouring axes that can be walked as one.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub(super) len: usize,
    pub(super) stride: isize,
}

/// How far a walk through a layout has come.
#[derive(Default)]
pub(super) struct Position {
    /// The offset of the next item, unless the row is used up.
    pub(super) offset: isize,
    /// The items left in this row, and the rows after it in this plane.
    pub(super) in_row: usize,
    pub(super) in_plane: usize,
    /// The logical index at which to go on after those.
    pub(super) next_plane: usize,
}

/// A shape and its strides, in elements.
#[derive(Clone)]
pub(super) struct Layout<D> {
    shape: D,
    /// Each is an `isize`, as `ndarray` keeps them.
    strides: D,
    /// The innermost line of items.
    pub(super) row: Line,
    /// The line of rows around it.
    pub(super) plane: Line,
}

impl<D: Dimension> Layout<D> {
    #[inline]
    pub(super) fn new(shape: D, stride_of: impl Fn(usize) -> isize) -> Self {
        let mut strides = shape.clone();
        (0..shape.ndim()).for_each(|axis| strides[axis] = stride_of(axis) as usize);
        let mut axes = long_axes(&shape, &strides).rev().peekable();
        let mut line = || {
            let mut line = axes.next().unwrap_or(Line { len: 1, stride: 0 });
            while let Some(outer) = axes
                .next_if(|outer| Some(outer.stride) == line.stride.checked_mul(line.len as isize))
            {
                line.len *= outer.len;
            }
            line
        };
        let (row, plane) = (line(), line());
        drop(axes);
        Self { shape, strides, row, plane }
    }

    #[inline]
    pub(super) fn shape(&self) -> &[usize] {
        self.shape.as_array_view().to_slice().expect("a shape is contiguous")
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.shape.size()
    }

    /// The position that comes `index`th in logical order. This is the only place that divides.
    ///
    /// It takes a copy, so that the caller's loop can keep its own in registers.
    #[inline(never)]
    pub(super) fn seek(self, index: usize) -> Position {
        let (mut offset, mut rest) = (0, index);
        for axis in long_axes(&self.shape, &self.strides).rev() {
            offset += (rest % axis.len) as isize * axis.stride;
            rest /= axis.len;
        }
        let in_row = self.row.len - index % self.row.len;
        let in_plane = self.plane.len - 1 - index / self.row.len % self.plane.len;
        Position { offset, in_row, in_plane, next_plane: index + in_row + in_plane * self.row.len }
    }

    /// 1 if neighbours along the first axis are closer than along the last, -1 if farther, or 0.
    /// A broadcast axis says nothing of how the array is stored.
    pub(super) fn column_major(&self) -> isize {
        let distances = long_axes(&self.shape, &self.strides).map(|axis| axis.stride.abs());
        let mut distances = distances.filter(|&distance| distance > 0);
        distances
            .next()
            .zip(distances.next_back())
            .map_or(0, |(first, last)| (last - first).signum())
    }

    pub(super) fn transposed(&self) -> Self {
        let mirrored = |axis: usize| self.shape.ndim() - 1 - axis;
        let mut shape = self.shape.clone();
        (0..shape.ndim()).for_each(|axis| shape[axis] = self.shape[mirrored(axis)]);
        Self::new(shape, |axis| self.strides[mirrored(axis)] as isize)
    }
}

/// The axes of more than one position, from the outermost. The strides of the others mean nothing.
#[inline]
fn long_axes<D: Dimension>(shape: &D, strides: &D) -> impl DoubleEndedIterator<Item = Line> {
    let axes =
        (0..shape.ndim()).map(|axis| Line { len: shape[axis], stride: strides[axis] as isize });
    axes.filter(|axis| axis.len > 1)
}
