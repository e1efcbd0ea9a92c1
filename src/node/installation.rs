//! Where the helper programs are installed.

use std::io;
use std::path::{Path, PathBuf};

pub const EPILOG: &str = "rightsize-epilog";

/// `PREFIX/libexec/rightsize/NAME`, for a plugin in `PREFIX/lib/slurm`, `PREFIX/lib64/slurm` or `PREFIX/lib/TRIPLET/slurm`.
///
/// It touches no file, so the plugin's path must have no link in it.
pub fn helper_beside(plugin: &Path, name: &str) -> io::Result<PathBuf> {
    let library = plugin.ancestors().find(|path| path.ends_with("lib") || path.ends_with("lib64"));
    let prefix = library.and_then(Path::parent).ok_or_else(|| {
        io::Error::other(format!("{} is not in a lib directory, so its prefix is unknown", plugin.display()))
    })?;
    Ok(prefix.join("libexec/rightsize").join(name))
}
