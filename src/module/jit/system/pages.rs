//! Divides a reserved address range into runs of whole pages.

use std::ops::Range;

const PAGE: usize = if cfg!(all(target_os = "macos", target_arch = "aarch64")) { 1 << 14 } else { 1 << 12 };

pub struct Pages {
    pub all: Range<usize>,
    next: usize,
}

impl Pages {
    pub fn new(start: usize, bytes: usize) -> Self {
        Self { all: start..start + bytes, next: start }
    }

    /// The next pages that hold `bytes`, if enough are left.
    pub fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let taken = self.next..self.next + bytes.next_multiple_of(PAGE);
        (taken.end <= self.all.end).then(|| {
            self.next = taken.end;
            taken
        })
    }
}
