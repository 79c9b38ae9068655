//! Windows's job objects. A job holds all that its members start, whatever becomes of their parents.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::KILL_LIMIT;
use super::windows::set_inherited;

/// The exit code of a process that we have killed, as `taskkill /f` gives.
const KILLED: u32 = 1;

/// How many members are listed at most. A kill reaches the others too.
const MAX_LISTED: usize = 1024;

/// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room for more than one.
#[repr(C)]
struct Members {
    assigned: u32,
    listed: u32,
    ids: [usize; MAX_LISTED],
}

pub struct Job(OwnedHandle);

impl Job {
    pub fn new() -> io::Result<Self> {
        // SAFETY: both arguments may be null, and the handle is new.
        unsafe { owned(CreateJobObjectW(ptr::null(), ptr::null())) }.map(Self)
    }

    /// The job of this name, or a new one if no process has it open.
    pub fn named(name: &OsStr) -> io::Result<Self> {
        let name: Vec<_> = name.encode_wide().chain([0]).collect();
        // SAFETY: the name ends with a NUL, and the handle is new.
        unsafe { owned(CreateJobObjectW(ptr::null(), name.as_ptr())) }.map(Self)
    }

    pub(super) fn add(&self, process: HANDLE) -> io::Result<()> {
        // SAFETY: it reads no memory of ours.
        succeeded(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process) })
    }

    /// Makes this process a member. The job then stays open until the exit.
    pub fn join(self) -> io::Result<&'static Self> {
        // SAFETY: it gives a constant.
        self.add(unsafe { GetCurrentProcess() })?;
        Ok(Box::leak(Box::new(self)))
    }

    /// Children keep it open too, so that its name outlives this process.
    pub fn share_with_children(&self) -> io::Result<()> {
        set_inherited(&self.0, true)
    }

    /// Whether the members are killed when this process ends, however it does.
    pub fn end_with_us(&self, ends: bool) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        if ends {
            limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        }
        // SAFETY: the class names this structure, whose size is given.
        succeeded(unsafe {
            SetInformationJobObject(
                self.0.as_raw_handle(),
                JobObjectExtendedLimitInformation,
                (&raw const limits).cast(),
                mem::size_of_val(&limits) as u32,
            )
        })
    }

    pub(super) fn living(&self) -> Vec<u32> {
        let mut members = Members {
            assigned: 0,
            listed: 0,
            ids: [0; MAX_LISTED],
        };
        // SAFETY: as above. With too little room it fails, and lists as many as fit.
        unsafe {
            QueryInformationJobObject(
                self.0.as_raw_handle(),
                JobObjectBasicProcessIdList,
                (&raw mut members).cast(),
                mem::size_of::<Members>() as u32,
                ptr::null_mut(),
            );
        }
        let ids = members.ids.iter().take(members.listed as usize);
        ids.map(|&id| id as u32).collect()
    }

    /// Waits until they are gone, since a folder cannot be removed while they use it.
    pub fn kill(&self) {
        // SAFETY: it reads no memory of ours.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED) };
        let deadline = Instant::now() + KILL_LIMIT;
        while !self.living().is_empty() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

pub(super) fn succeeded(result: i32) -> io::Result<()> {
    match result {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// # Safety
///
/// `handle` is what a call that opens something has just returned.
pub(super) unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and nothing else owns it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}
