//! Adds to the site's store. Only its writer and the group of its top folder can read what is made in it.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};

use nix::unistd::User;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::{RECORDS, ROWS, SiteStore, StaffCopy, week_of};
use crate::history::store::{append_to, name_part};
use crate::model::{Identity, UnixTime};
use crate::sys::files;

const PRIVATE_FOLDER: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;
const STAFFS_FOLDER: u32 = 0o2750;
const STAFFS_FILE: u32 = 0o640;
const PASSES_ON_ITS_GROUP: u32 = 0o2000;
const WRITABLE_BY_ALL: u32 = 0o002;

impl SiteStore {
    /// Makes this process the store's writer for good. It must be root, and may wait on a file system.
    pub fn become_writer(&self) -> io::Result<()> {
        let name = &self.settings.user;
        let user = User::from_name(name)?
            .ok_or_else(|| io::Error::other(format!("this host has no user {name}")))?;
        let mut writer = Identity::look_up(user.uid.as_raw(), user.gid.as_raw());
        if user.uid.is_root() {
            // The epilogue has given up root's right to hand a file to any group.
            writer.groups.extend(self.directory.metadata().map(|folder| folder.gid()));
        }
        rustix::process::umask(Mode::WGRP | Mode::RWXO);
        writer.become_irrevocably()
    }

    /// Call it as the writer, on `node`.
    pub fn add(&self, copy: &StaffCopy, node: &str) -> io::Result<()> {
        let top = self.open_top()?;
        let group = top.metadata()?.gid();
        let week = week_of(UnixTime(copy.ended_at)).to_string();
        match rustix::fs::mkdirat(&top, &week, first_mode(&top, PRIVATE_FOLDER, STAFFS_FOLDER)?) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        let folder = open_own(&top, &week, OFlags::RDONLY | OFlags::DIRECTORY, group)?;
        let stem = format!("{}{node}", name_part(self.cluster.as_deref()));
        // Where there is room for only one, the rows matter more.
        for (kind, text) in [(ROWS, &copy.rows.join("\n")), (RECORDS, &copy.record)] {
            let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CREATE;
            append_to(open_own(&folder, &format!("{stem}.{kind}"), flags, group)?, text.as_bytes())?;
        }
        Ok(())
    }

    /// Whether the writer, who calls it, could add a record.
    pub fn check_writable(&self) -> io::Result<()> {
        self.open_top()?;
        files::check_room(&self.directory)
    }

    /// Makes the folder if its parent is there, and refuses one in which a user could have laid traps.
    pub(super) fn open_top(&self) -> io::Result<File> {
        let is_trusted = |status: &fs::Metadata| status.uid() == 0 || is_own(status);
        let named = fs::symlink_metadata(&self.directory).or_else(|_| {
            let made = DirBuilder::new().mode(PRIVATE_FOLDER).create(&self.directory);
            fs::symlink_metadata(&self.directory).map_err(|error| made.err().unwrap_or(error))
        })?;
        let top = File::from(rustix::fs::open(
            &self.directory,
            OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        )?);
        let status = top.metadata()?;
        if !is_trusted(&named) || !is_trusted(&status) {
            return Err(io::Error::other("it belongs to neither root nor site_store_user"));
        }
        if status.mode() & WRITABLE_BY_ALL != 0 {
            return Err(io::Error::other("every user can write in it"));
        }
        Ok(top)
    }
}

fn is_own(status: &fs::Metadata) -> bool {
    status.uid() == rustix::process::geteuid().as_raw()
}

/// Returns the mode for a new entry. Where `parent` passes on its group, that is the final one at once: a writer outside
/// the group could not change a folder's mode without taking that property from it.
fn first_mode(parent: &File, private: u32, staffs: u32) -> io::Result<Mode> {
    let passes_on_its_group = parent.metadata()?.mode() & PASSES_ON_ITS_GROUP != 0;
    Ok(Mode::from_raw_mode(if passes_on_its_group { staffs } else { private }))
}

/// Opens an entry that must be the writer's own, and lets `group` read it if it is new. One that cannot be given to
/// that group stays private, since the writer's own group may hold every user.
fn open_own(parent: &File, name: &str, flags: OFlags, group: u32) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let entry =
        File::from(rustix::fs::openat(parent, name, flags, first_mode(parent, PRIVATE_FILE, STAFFS_FILE)?)?);
    let status = entry.metadata()?;
    if !is_own(&status) || !(status.is_dir() || (status.is_file() && status.nlink() == 1)) {
        return Err(io::Error::other(format!("{name} is not one of site_store_user's own files")));
    }
    let (private, staffs) =
        if status.is_dir() { (PRIVATE_FOLDER, STAFFS_FOLDER) } else { (PRIVATE_FILE, STAFFS_FILE) };
    if status.mode() & 0o777 == private
        && (status.gid() == group || fchown(&entry, None, Some(group)).is_ok())
    {
        entry.set_permissions(Permissions::from_mode(staffs))?;
    }
    Ok(entry)
}
