//! The two NVML calls that nvml-wrapper does not wrap.
#![allow(unsafe_code)]

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings::nvmlMemory_t;

use crate::model::Bytes;

/// The used and total memory on drivers before 510, which leave their reservation out of both.
pub fn legacy_memory(device: &Device<'_>) -> Result<(Bytes, Bytes), NvmlError> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref())?;
    let mut memory = nvmlMemory_t { total: 0, free: 0, used: 0 };
    // SAFETY: the handle is live while `device` borrows NVML, and the call fills the structure that it is given.
    nvml_try(unsafe { call(device.handle(), &raw mut memory) })?;
    Ok((Bytes(memory.used), Bytes(memory.total)))
}

/// A MIG device's GPU instance and compute instance.
pub fn instance_ids(slice: &Device<'_>) -> Result<(u32, u32), NvmlError> {
    let library = slice.nvml().lib();
    let calls = [&library.nvmlDeviceGetGpuInstanceId, &library.nvmlDeviceGetComputeInstanceId];
    let mut ids = [0, 0];
    for (call, id) in calls.into_iter().zip(&mut ids) {
        // SAFETY: the handle is live while `slice` borrows NVML, and the call writes one `unsigned int`.
        nvml_try(unsafe { nvml_sym(call.as_ref())?(slice.handle(), id) })?;
    }
    Ok(ids.into())
}
