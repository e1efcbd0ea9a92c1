//! Remembers the lines that `fix --write` last changed in each script, so that `fix --undo` can put them back.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::format::to_json;
use crate::sys::files;

/// The stretch of whole lines that an edit changed. Paths and scripts need not be UTF-8.
#[derive(Serialize, Deserialize)]
pub struct Edit {
    script: Vec<u8>,
    before: Vec<u8>,
    after: Vec<u8>,
}

fn folder() -> io::Result<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    Ok(state.ok_or_else(|| io::Error::other("you have no home"))?.join("rightsize/.undo"))
}

fn file_for(script: &Path) -> io::Result<PathBuf> {
    let digest = Sha256::digest(script.as_os_str().as_bytes());
    Ok(folder()?.join(digest.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat()))
}

fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

impl Edit {
    pub fn between(script: &Path, old: &[u8], new: &[u8]) -> Self {
        let (old, new) = (lines(old), lines(new));
        let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let (old, new) = (&old[start..], &new[start..]);
        let end = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
        Self {
            script: script.as_os_str().as_bytes().into(),
            before: old[..old.len() - end].concat(),
            after: new[..new.len() - end].concat(),
        }
    }

    pub fn remember(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder()?)?;
        files::replace(&file_for(&self.script())?, &to_json(self))
    }

    /// Returns the last edit of `script`, or of any script. It is `None` if there is none to take back.
    pub fn last(script: Option<&Path>) -> Result<Option<Self>> {
        let newest = || {
            let entries = fs::read_dir(folder().ok()?).ok()?.flatten();
            entries
                .max_by_key(|entry| entry.metadata().and_then(|status| status.modified()).ok())
                .map(|entry| entry.path())
        };
        let Some(file) = script.map(file_for).transpose()?.or_else(newest).filter(|file| file.exists())
        else {
            return Ok(None);
        };
        let read = || -> Result<Self> { Ok(serde_json::from_slice(&fs::read(&file)?)?) };
        read().map(Some).with_context(|| file.display().to_string())
    }

    pub fn forget(&self) -> io::Result<()> {
        fs::remove_file(file_for(&self.script())?)
    }

    pub fn script(&self) -> PathBuf {
        OsString::from_vec(self.script.clone()).into()
    }

    pub fn before(&self) -> &[u8] {
        &self.before
    }

    /// Returns `text` with the edit taken back, unless those lines have been changed since. Other changes stay.
    pub fn taken_back_from(&self, text: &[u8]) -> Option<Vec<u8>> {
        let (all, changed) = (lines(text), lines(&self.after));
        let start = all.windows(changed.len().max(1)).position(|stretch| stretch == changed)?;
        Some([&all[..start], &[self.before.as_slice()], &all[start + changed.len()..]].concat().concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_is_taken_back_around_other_changes_but_not_over_them() {
        let script =
            |options: &str, body: &str| format!("#!/bin/sh\n#SBATCH -J a\n{options}{body}").into_bytes();
        for (old, new) in [("#SBATCH --mem=9G\n", "#SBATCH --mem=1G\n#SBATCH -t 5\n"), ("", "#SBATCH -t 5\n")]
        {
            let edit = Edit::between(Path::new("/a"), &script(old, "run\n"), &script(new, "run\n"));
            assert_eq!(edit.taken_back_from(&script(new, "walk")), Some(script(old, "walk")));
            assert_eq!(edit.taken_back_from(&script(&new.replace('5', "6"), "run\n")), None);
        }
    }
}
