//! Starts a helper that shares nothing with its parent: no session, descriptor, signal state or job cgroup.
//!
//! slurmstepd is threaded and reaps every child, so between `fork` and `exec` this makes system calls only,
//! and the helper is a grandchild whose fate is learnt through a pipe.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString, c_char, c_int};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io, mem, ptr};

use rustix::fs::{Mode, OFlags};
use rustix::io::fcntl_dupfd_cloexec;

use super::clock::Deadline;
use super::fork::close_range;
use crate::model::Identity;

/// Set by slurmd or its administrator, never by a user.
const INHERITED: [&str; 3] = ["SLURM_CONF", "SLURM_CONF_SERVER", "LD_LIBRARY_PATH"];
/// The child's descriptor for reporting a failure. It closes on `exec`.
const REPORT_FD: c_int = 3;

pub struct Helper<'a> {
    pub program: &'a Path,
    pub arguments: Vec<String>,
    pub environment: Vec<(OsString, OsString)>,
    pub stdin: Option<BorrowedFd<'a>>,
    pub stderr: Option<BorrowedFd<'a>>,
    /// The member lists of the cgroups to join. If one cannot be joined, the helper does not run.
    pub cgroups: Vec<PathBuf>,
}

/// Everything that the child needs, allocated before the fork.
struct Prepared {
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    /// What become descriptors 0 to 3.
    fds: [OwnedFd; 4],
    cgroups: Vec<CString>,
}

impl Helper<'_> {
    /// Returns once the program is running, has failed to start, or `deadline` has passed.
    pub fn start(self, deadline: Deadline) -> io::Result<()> {
        let words = [self.program.as_os_str().as_bytes().to_vec()]
            .into_iter()
            .chain(self.arguments.into_iter().map(String::into_bytes));
        let words = words.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let inherited = INHERITED.iter().filter_map(|&name| Some((name.into(), env::var_os(name)?)));
        let variables = inherited
            .chain(self.environment)
            .map(|(name, value)| CString::new([name.into_vec(), value.into_vec()].join(&b'=')));
        let variables = variables.collect::<Result<Vec<_>, _>>()?;
        let pointers =
            |strings: &[CString]| strings.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();

        let null = rustix::fs::open("/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
        let (outcome, report) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
        // Above the numbers that they will be copied to, so that no copy overwrites a later source.
        let lifted = |fd: Option<BorrowedFd<'_>>| {
            fcntl_dupfd_cloexec(fd.unwrap_or(std::os::fd::AsFd::as_fd(&null)), REPORT_FD + 1)
        };
        let prepared = Prepared {
            argv: pointers(&words),
            envp: pointers(&variables),
            fds: [
                lifted(self.stdin)?,
                lifted(None)?,
                lifted(self.stderr)?,
                fcntl_dupfd_cloexec(&report, REPORT_FD + 1)?,
            ],
            cgroups: self
                .cgroups
                .iter()
                .map(|path| CString::new(path.as_os_str().as_bytes()))
                .collect::<Result<_, _>>()?,
        };
        drop(report);
        fork_twice(&prepared)?;
        drop(prepared);

        let mut errno = Vec::new();
        deadline.read_to_end(outcome, size_of::<c_int>(), &mut errno)?;
        errno
            .try_into()
            .map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(c_int::from_ne_bytes(errno))))
    }
}

fn fork_twice(prepared: &Prepared) -> io::Result<()> {
    // SAFETY: the children call only async-signal-safe functions, and end in `exec` or `_exit`.
    unsafe {
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => match libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) {
                0 => become_helper(prepared),
                -1 => fail(prepared.fds[3].as_raw_fd()),
                _ => libc::_exit(0),
            },
            child => {
                // The child exits at once. If slurmstepd reaped it first, this fails harmlessly.
                while libc::waitpid(child, ptr::null_mut(), 0) == -1
                    && *libc::__errno_location() == libc::EINTR
                {}
                Ok(())
            }
        }
    }
}

unsafe fn become_helper(prepared: &Prepared) -> ! {
    // SAFETY: every descriptor is open, and both lists hold strings and end in a null pointer.
    unsafe {
        let report = prepared.fds[3].as_raw_fd();
        // Another of slurmstepd's threads may have lent the whole process to the user for a moment,
        // as Slurm 24.11's does while the extern step ends. The real user is still root.
        if libc::getuid() == 0
            && (libc::syscall(libc::SYS_setresuid, 0, 0, 0) == -1
                || libc::syscall(libc::SYS_setresgid, 0, 0, 0) == -1)
        {
            fail(report);
        }
        for cgroup in &prepared.cgroups {
            let list = libc::open(cgroup.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
            if list == -1 || libc::write(list, c"0".as_ptr().cast(), 1) != 1 {
                fail(report);
            }
        }
        libc::setsid();
        libc::chdir(c"/".as_ptr());
        libc::umask(0o077);
        for (target, source) in (0..).zip(&prepared.fds) {
            if libc::dup2(source.as_raw_fd(), target) == -1 {
                fail(report);
            }
        }
        libc::fcntl(REPORT_FD, libc::F_SETFD, libc::FD_CLOEXEC);
        close_range(REPORT_FD + 1, c_int::MAX);
        for signal in 1..libc::SIGSYS {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none: libc::sigset_t = mem::zeroed();
        libc::sigemptyset(&raw mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const none, ptr::null_mut());
        libc::execve(prepared.argv[0], prepared.argv.as_ptr(), prepared.envp.as_ptr());
        fail(REPORT_FD)
    }
}

unsafe fn fail(report: c_int) -> ! {
    // SAFETY: writes this thread's errno, a valid `int`, and exits without running any handler.
    unsafe {
        libc::write(report, libc::__errno_location().cast(), size_of::<c_int>());
        libc::_exit(127)
    }
}

/// Has root's `command` run as `user`, without root's terminal, folder, groups or descriptors.
pub fn as_stranger(command: &mut Command, user: &Identity) {
    command.uid(user.uid).gid(user.gid).current_dir("/");
    let leave = || {
        rustix::process::setsid()?;
        // SAFETY: it only marks the descriptors to be closed when the program starts. An older kernel refuses that.
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
        Ok(())
    };
    // SAFETY: `leave` makes only system calls, which are safe between a fork and an exec.
    unsafe { command.pre_exec(leave) };
}
