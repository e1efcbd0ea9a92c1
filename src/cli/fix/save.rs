//! Saves a changed script, and keeps its owner, group, mode, ACL and links.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};
use tempfile::NamedTempFile;

/// Linux allows no longer value of an attribute, and no longer list of their names.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

/// How a script was saved.
pub enum Saved {
    /// A new file took the old one's place in one step, and differs from it only in its text.
    Atomically,
    /// No new file could be made just like the old one, so that one was overwritten.
    InPlace { other_names: u64 },
}

/// Who may do what with a file. ACLs and security labels are among the extended attributes.
#[derive(PartialEq)]
struct Access {
    owner: u32,
    group: u32,
    mode: u32,
    attributes: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Access {
    fn of(file: &File) -> io::Result<Self> {
        let status = file.metadata()?;
        Ok(Self {
            owner: status.uid(),
            group: status.gid(),
            mode: status.mode(),
            attributes: attributes(file)?,
        })
    }
}

fn attributes(file: &File) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
    let length = match flistxattr(file, &mut names) {
        Err(rustix::io::Errno::NOTSUP) => 0,
        length => length?,
    };
    let with_value = |name: &[u8]| {
        let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
        let length = fgetxattr(file, name, &mut value)?;
        Ok((name.to_vec(), value[..length].to_vec()))
    };
    names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(with_value).collect()
}

/// Changes the text of the file at `path` from `old` to `new`. If that fails, the file still holds `old`.
pub fn save(path: &Path, old: &[u8], new: &[u8]) -> Result<Saved> {
    let file = File::options().read(true).write(true).open(path).context("you may not write to it")?;
    let other_names = file.metadata()?.nlink().saturating_sub(1);
    if other_names == 0
        && let Some(mut draft) = empty_twin(&file, path)
    {
        draft.write_all(new)?;
        // Writing clears a set-user-id bit.
        draft.as_file().set_permissions(file.metadata()?.permissions())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        return Ok(Saved::Atomically);
    }
    overwrite(&file, new).inspect_err(|_| drop(overwrite(&file, old)))?;
    Ok(Saved::InPlace { other_names })
}

/// Returns a new file beside `path` with the same access as `original`, if the caller can make one.
fn empty_twin(original: &File, path: &Path) -> Option<NamedTempFile> {
    let wanted = Access::of(original).ok()?;
    let twin = NamedTempFile::new_in(path.parent()?).ok()?;
    fchown(twin.as_file(), Some(wanted.owner), Some(wanted.group)).ok()?;
    twin.as_file().set_permissions(original.metadata().ok()?.permissions()).ok()?;
    for (name, value) in &wanted.attributes {
        // The twin may have been born with an attribute that the caller cannot set, so only the outcome counts.
        let _ = fsetxattr(twin.as_file(), name.as_slice(), value, XattrFlags::empty());
    }
    (Access::of(twin.as_file()).ok()? == wanted).then_some(twin)
}

/// The file is cut last, so that it keeps the room that the old text needs.
fn overwrite(file: &File, text: &[u8]) -> io::Result<()> {
    file.write_all_at(text, 0)?;
    file.sync_all()?;
    file.set_len(text.len() as u64)
}
