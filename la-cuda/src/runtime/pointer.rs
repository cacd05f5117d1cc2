//! Asking the driver where an outside address lies.

use cudarc::driver::sys::CUpointer_attribute::{CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_MEMORY_TYPE};
use cudarc::driver::sys::{self, CUmemorytype};
use la_core::{Error, Result};

use super::{Device, During};

/// What the driver knows of an address.
#[derive(Clone, Copy, Debug)]
struct Location {
    /// A `CUmemorytype`, or 0 for an address that the driver has never seen.
    memory_type: u32,
    ordinal: i32,
}

impl Location {
    const UNKNOWN: Self = Self { memory_type: 0, ordinal: -1 };

    /// What keeps the GPU with this ordinal from working there, if anything does.
    fn objection(self, ordinal: usize) -> Option<String> {
        if self.memory_type == CUmemorytype::CU_MEMORYTYPE_HOST as u32 {
            Some("is in pinned host memory, not in device memory".into())
        } else if self.memory_type != CUmemorytype::CU_MEMORYTYPE_DEVICE as u32 {
            Some("is not in device memory: it is a host address, or nothing is allocated there".into())
        } else if usize::try_from(self.ordinal) != Ok(ordinal) {
            Some(format!("is on GPU {}, but the context is on GPU {ordinal}", self.ordinal))
        } else {
            None
        }
    }
}

impl Device {
    fn locate(&self, address: u64) -> Result<Location> {
        self.bind()?;
        let mut location = Location::UNKNOWN;
        let mut attributes = [CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL];
        let mut values = [(&raw mut location.memory_type).cast(), (&raw mut location.ordinal).cast()];
        // SAFETY: each attribute has a live value of its type, and the driver does not touch the address.
        match unsafe { sys::cuPointerGetAttributes(2, attributes.as_mut_ptr(), values.as_mut_ptr(), address) } {
            sys::CUresult::CUDA_ERROR_INVALID_VALUE => Ok(Location::UNKNOWN),
            outcome => outcome.during("looking up an address").map(|()| location),
        }
    }

    /// Checks that the addresses `first` and `last` are in this device's memory.
    ///
    /// They need not be in one of the driver's allocations, since PyTorch can map several side by side.
    pub(crate) fn check_holds(&self, operation: &'static str, first: u64, last: u64) -> Result<()> {
        for (which, address) in [("first", first), ("last", last)] {
            if let Some(objection) = self.locate(address)?.objection(self.info.ordinal) {
                return Err(Error::invalid(operation, format!("the {which} byte, at {address:#x}, {objection}")));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Location;

    #[test]
    fn only_memory_of_the_same_device_is_accepted() {
        let objection = |memory_type, ordinal| Location { memory_type, ordinal }.objection(1);
        assert_eq!(objection(2, 1), None);
        assert_eq!(objection(2, 0).unwrap(), "is on GPU 0, but the context is on GPU 1");
        assert!(objection(1, 1).unwrap().contains("pinned host memory"));
        assert!(objection(0, -2).unwrap().contains("host address"));
    }
}
