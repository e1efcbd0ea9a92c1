//! Who and where we are, and taking on a user's identity for good.

use std::ffi::CString;
use std::io;
use std::path::PathBuf;

use nix::unistd::{Gid, Uid, User, getgrouplist, getresuid, setgroups, setresgid, setresuid};

use crate::model::Identity;

pub struct Account {
    pub name: String,
    pub home: PathBuf,
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Account {
    pub fn of(uid: u32) -> Option<Self> {
        let user = User::from_uid(Uid::from_raw(uid)).ok()??;
        Some(Self { name: user.name, home: user.dir })
    }

    /// A number counts as a user's, whoever has it.
    pub fn exists(name: &str) -> bool {
        name.parse::<u32>().is_ok() || User::from_name(name).is_ok_and(|user| user.is_some())
    }

    pub fn current() -> Option<Self> {
        Self::of(Uid::current().as_raw())
    }
}

impl Identity {
    /// With the groups that the name service gives, for when no step has told us the job's own.
    pub fn look_up(uid: u32, gid: u32) -> Self {
        let name = Account::of(uid).and_then(|account| CString::new(account.name).ok());
        let groups = name.and_then(|name| getgrouplist(&name, Gid::from_raw(gid)).ok()).unwrap_or_default();
        Self { uid, gid, groups: groups.into_iter().map(Gid::as_raw).collect() }
    }

    /// Becomes this user on every thread, with no way back. The user cannot trace the process.
    pub fn become_irrevocably(&self) -> io::Result<()> {
        let uid = Uid::from_raw(self.uid);
        let gid = Gid::from_raw(self.gid);
        setgroups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        setresgid(gid, gid, gid)?;
        setresuid(uid, uid, uid)?;
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
        // An id of -1 means "leave it as it is" to the kernel.
        let now = getresuid()?;
        if [now.real, now.effective, now.saved] == [uid; 3] && Gid::effective() == gid {
            Ok(())
        } else {
            Err(io::Error::other("the identity did not change"))
        }
    }
}
