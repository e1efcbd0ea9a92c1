//! `rightsize fix`, from saved accounting.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::{Printed, feed, rightsize};

const SCRIPT: &[u8] =
    b"#!/bin/bash\r\n#SBATCH -c 4 -t 8:00:00 # caf\xe9\r\n#SBATCH --mem-per-cpu 8G\r\n./train -t 5";

fn rows(submit_line: &str) -> String {
    format!(
        "JobID|JobName|SubmitLine|State|Elapsed|Timelimit|ReqCPUS|AllocTRES|TotalCPU|MaxRSS\n\
         1|job.sh|{submit_line}|COMPLETED|01:00:00|08:00:00|4|cpu=4,mem=32G|03:50:00|\n1.batch|batch||COMPLETED|01:00:00||||03:50:00|2G\n"
    )
}

#[test]
fn it_shows_a_diff_writes_only_when_told_and_takes_that_back() {
    let directory = tempfile::tempdir().unwrap();
    let script = directory.path().join("real.sh");
    fs::write(&script, SCRIPT).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o750)).unwrap();
    symlink("real.sh", directory.path().join("job.sh")).unwrap();
    let home = tempfile::tempdir().unwrap();
    let call = |arguments: &[&str], input: String| {
        let mut command = rightsize(arguments);
        command.current_dir(&directory).env("HOME", home.path());
        feed(command, input)
    };
    let fix = |more: &[&str], submit_line: &str| {
        call(&[&["fix", "job.sh", "--sacct", "-"], more].concat(), rows(submit_line))
    };
    let undo = || call(&["fix", "--undo", "job.sh"], String::new());

    let shown = fix(&[], "sbatch -t 8:00:00 job.sh");
    assert!(
        shown.stderr.contains("time limit: its command line overrode it") && !shown.stderr.contains("memory"),
        "{}",
        shown.stderr
    );
    assert!(shown.ok().contains("+#SBATCH --mem-per-cpu 1100M\r\n"));
    assert_eq!(fs::read(&script).unwrap(), SCRIPT);
    fix(&[], "sbatch other.sh").refuses("no finished run of job.sh was found");

    fix(&["1", "--write"], "").ok();
    assert_eq!(
        fs::read(&script).unwrap(),
        b"#!/bin/bash\r\n#SBATCH -c 4 -t 01:30:00 # caf\xe9\r\n#SBATCH --mem-per-cpu 1100M\r\n./train -t 5"
    );
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert!(directory.path().join("job.sh").is_symlink() && fs::read_dir(&directory).unwrap().count() == 2);

    let fixed = fs::read(&script).unwrap();
    fs::write(&script, String::from_utf8_lossy(&fixed).replace("1100M", "1200M")).unwrap();
    undo().refuses("have been edited since");
    fs::write(&script, fixed).unwrap();
    assert!(undo().ok().contains("+#SBATCH --mem-per-cpu 8G"));
    assert_eq!(fs::read(&script).unwrap(), SCRIPT);
    undo().refuses("there is no change to job.sh to take back");
}

fn fix_in(folder: &Path, arguments: &[&str]) -> Printed {
    let mut command = rightsize(&[&["fix", "--sacct", "-"], arguments].concat());
    command.current_dir(folder).env("HOME", folder);
    feed(command, rows("sbatch job.sh"))
}

/// Returns the kernel's form of an ACL that lets one more user read and write.
fn acl_for(user: u32) -> Vec<u8> {
    let entries = [
        (0x01_u16, 6_u16, u32::MAX),
        (0x02, 6, user),
        (0x04, 4, u32::MAX),
        (0x10, 6, u32::MAX),
        (0x20, 0, u32::MAX),
    ];
    let entry = |(tag, rights, id): (u16, u16, u32)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    };
    [2_u32.to_le_bytes().to_vec(), entries.map(entry).concat()].concat()
}

fn acl_of(path: &Path) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    let length = getxattr(path, "system.posix_acl_access", &mut value).ok()?;
    Some(value[..length].to_vec())
}

#[test]
fn an_acl_is_kept_and_none_is_inherited_from_the_folder() {
    for own_acl in [Some(acl_for(4001)), None] {
        let folder = tempfile::tempdir().unwrap();
        let script = folder.path().join("job.sh");
        fs::write(&script, SCRIPT).unwrap();
        if let Some(acl) = &own_acl {
            setxattr(&script, "system.posix_acl_access", acl, XattrFlags::empty()).unwrap();
        }
        setxattr(folder.path(), "system.posix_acl_default", &acl_for(4002), XattrFlags::empty()).unwrap();
        let mode = script.metadata().unwrap().mode();

        fix_in(folder.path(), &["job.sh", "--write"]).ok();
        assert_ne!(fs::read(&script).unwrap(), SCRIPT);
        assert_eq!((acl_of(&script), script.metadata().unwrap().mode()), (own_acl, mode));
    }
}

#[test]
fn hard_links_stay_one_file_and_a_stale_comment_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let [script, link] = ["job.sh", "other.sh"].map(|name| folder.path().join(name));
    fs::write(&script, "#!/bin/sh\n#SBATCH -c 4 -t 8:00:00\n#SBATCH --mem 32768M # 32 GB\n./train\n")
        .unwrap();
    fs::hard_link(&script, &link).unwrap();

    let printed = fix_in(folder.path(), &["job.sh", "--write"]);
    for said in ["also shows under its 1 other name", "comment on line 3 (# 32 GB) may no longer be true"] {
        assert!(printed.stderr.contains(said), "{}", printed.stderr);
    }
    let text = fs::read_to_string(&link).unwrap();
    assert!(!text.contains("32768M") && text.ends_with(" # 32 GB\n./train\n"), "{text}");
    assert_eq!(script.metadata().unwrap().ino(), link.metadata().unwrap().ino());
}
