//! The .deb, the .rpm and installing from git: built, checked, and used on a cluster that has nothing else of ours.

mod harness;

use std::fs;
use std::process::Command;

use harness::{Cluster, Summary};

const BARE: &str = "rm -r /usr/local/{bin/rightsize,lib/slurm,libexec,share/rightsize}; echo 'include /etc/slurm/plugstack.conf.d/*' >plugstack.conf; mkdir -p plugstack.conf.d";
const RESTART: &str =
    "for n in n1 n2; do daemon stop $n; daemon start $n; await on $n rightsize doctor; done";
const CONTENTS: [&str; 9] = [
    "/usr/bin/rightsize",
    "/slurm/spank_rightsize.so",
    "/man1/rightsize-doctor.1",
    "/man8/spank_rightsize.8",
    "/bash-completion/completions/rightsize",
    "/_rightsize",
    "/rightsize/rightsize.toml",
    "/rightsize/plugstack.conf",
    "/rightsize/grafana/job.json",
];

/// In the checkout, on this machine.
#[track_caller]
fn shell(script: &str) -> String {
    let output = Command::new("timeout")
        .args(["1200", "bash", "-ec", script])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{script}\n{printed}{}", String::from_utf8_lossy(&output.stderr));
    printed
}

fn assert_whole(listing: &str) {
    assert!(
        CONTENTS.iter().all(|path| listing.contains(path))
            && !listing.contains("/etc/")
            && !listing.contains("nvidia"),
        "{listing}"
    );
}

/// Unpacks the files of an installation under `prefix`, and activates it.
fn cluster_with_image(archive: &str, prefix: &str) -> Cluster {
    let cluster = Cluster::with_site(BARE);
    cluster.put("/image.tar", fs::read(archive).unwrap());
    cluster.root(&format!("tar -C / -xf /image.tar; cp {prefix}/share/rightsize/plugstack.conf /etc/slurm/; PATH+=:{prefix}/bin; {RESTART}"));
    cluster
}

#[test]
fn the_deb_is_inert_until_activated_and_safe_to_upgrade_and_remove() {
    let folder = tempfile::tempdir().unwrap();
    let built = shell(&format!(
        "DPKG_ADMINDIR=$SLURM_PREFIX/../var/lib/dpkg packaging/build-deb {}",
        folder.path().display()
    ));
    let deb = built.trim();
    assert_whole(&shell(&format!("dpkg-deb --contents {deb}")));
    let fields = shell(&format!("dpkg-deb --field {deb}"));
    assert!(
        ["+slurm22.05", "libslurm38 (>= 22.05)", "slurm-wlm-basic-plugins (>= 22.05)", "slurmd (>= 22.06)"]
            .iter()
            .all(|part| fields.contains(part)),
        "{fields}"
    );
    // The maintainer's address is the builder's to set.
    shell(&format!(
        "lintian --allow-root --fail-on error,warning --suppress-tags bogus-mail-host,bogus-mail-host-in-debian-changelog {deb}"
    ));

    let cluster = Cluster::with_site(BARE);
    cluster.put("/ours.deb", fs::read(deb).unwrap());
    cluster.root("dpkg -i /ours.deb");
    assert_eq!(cluster.sbatch("", "echo inert").output(), "inert\n");
    cluster.root(&format!(
        "ln -s /usr/share/rightsize/plugstack.conf /etc/slurm/plugstack.conf.d/rightsize.conf; {RESTART}"
    ));
    cluster.settings("checkpoint = '1s'");
    let start = |name: &str| {
        let job = cluster.sbatch(
            "-N2 --gres=gpu:2",
            &format!("srun gpu-load 80 3; echo started; until [ -e {name} ]; do sleep 0.5; done; srun true"),
        );
        job.wait_for("started");
        job
    };
    let reinstalled = start("reinstalled");
    cluster.root("dpkg -i /ours.deb; touch /home/alice/reinstalled");
    reinstalled.summary().says("COMPLETED").says("[unused-gpu]").lacks("not measured");

    let removed = start("removed");
    cluster.root("dpkg --purge slurm-rightsize; touch /home/alice/removed");
    assert_eq!((removed.outcome().as_str(), removed.output().as_str()), ("COMPLETED 0:0", "started\n"));
    assert_eq!(cluster.sbatch("", "srun echo after").output(), "after\n");
    assert_eq!(cluster.root("find /usr -name '*rightsize*' ! -path '/usr/local/*'"), "");
    // The steps that had loaded the plugin may log that its helpers have gone.
    cluster.complaints("n?");
}

#[test]
fn the_rpm_is_tied_to_its_slurm_runs_no_script_and_gives_a_summary() {
    let folder = tempfile::tempdir().unwrap();
    let built = shell(&format!("packaging/build-rpm {} --nodeps", folder.path().display()));
    let query = |what: &str| shell(&format!("rpm --dbpath {} -qp {what} {built}", folder.path().display()));
    assert!(query("").contains(concat!("slurm-rightsize-", env!("CARGO_PKG_VERSION"), "-1.slurm22.05")));
    assert_whole(&query("--list"));
    assert!(query("--requires").contains("libslurm.so.38") && query("--conflicts").contains("slurm < 22.05"));
    assert_eq!(query("--scripts"), "");

    // The cluster is Debian's, so rpm installs it into an image.
    let image = folder.path().join("image").display().to_string();
    shell(&format!("rpm --root {image} --nodeps --install {built}\ntar -C {image} -cf {image}.tar usr"));
    let cluster = cluster_with_image(&format!("{image}.tar"), "/usr");
    cluster.sbatch("--gres=gpu:2", "gpu-load 80 4").summary().says("#SBATCH --gres=gpu:1");
}

#[test]
fn a_clone_installs_the_plugin_and_cargo_the_command_alone() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().display();
    // The compiled dependencies are copied, so that this build neither repeats nor disturbs the checkout's.
    // Optimising the product would take most of the test's time, and has no bearing on how it is installed.
    shell(&format!(
        "git clone -q file://$PWD {folder}/clone; mkdir {folder}/target; cp -a $CARGO_TARGET_DIR/release {folder}/target/
        cd {folder}; mkdir .cargo; echo 'profile.release.package.slurm-rightsize.opt-level = 0' >.cargo/config.toml
        CARGO_TARGET_DIR={folder}/target {folder}/clone/packaging/install --prefix /opt/site --destdir {folder}/image
        tar -C {folder}/image -cf {folder}/image.tar opt"
    ));
    let cluster = cluster_with_image(&format!("{folder}/image.tar"), "/opt/site");
    cluster.sbatch("--gres=gpu:2", "gpu-load 80 4").summary().says("#SBATCH --gres=gpu:1");

    let explained = shell(&format!(
        "SLURM_PREFIX=/none LIBCLANG_PATH=/none cargo install -q --git file://{folder}/clone --no-default-features --locked --debug --root {folder}/user --target-dir target/ci/cargo-alone
        ls {folder}/user/bin; {folder}/user/bin/rightsize explain unused-gpu"
    ));
    assert!(explained.starts_with("rightsize\nunused-gpu"), "{explained}");
}

/// Returns the lines of a page of the manual that begin with `start`.
fn shown_in(page: &str, start: &str) -> String {
    let text = fs::read_to_string(format!("{}/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    text.lines().filter(|line| line.starts_with(start)).collect::<Vec<_>>().join("\n")
}

#[test]
fn slow_the_manuals_source_archive_builds_an_rpm() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().display();
    let [archive, build] = ["git archive", "rpmbuild"].map(|start| shown_in("docs/administrators.md", start));
    let listing = shell(&format!(
        "git clone -q file://$PWD {folder}/clone; mkdir {folder}/target; cp -a $CARGO_TARGET_DIR/release {folder}/target/
        cd {folder}; mkdir .cargo; echo 'profile.release.package.slurm-rightsize.opt-level = 0' >.cargo/config.toml
        cd clone; {archive}
        CARGO_TARGET_DIR={folder}/target {build} --define '_topdir {folder}/top' --define \"slurm_prefix $SLURM_PREFIX\" >&2
        rpm --dbpath {folder} -qp --list {folder}/top/RPMS/*/*.rpm"
    ));
    assert_whole(&listing);
}

#[test]
fn slow_the_demo_gives_the_summary_that_the_readme_shows() {
    let readme = fs::read_to_string(format!("{}/README.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let printed = shell(&shown_in("README.md", "ci/demo"));
    let [shown, given] = [readme, printed].map(|text| {
        let (through_summary, _) = text.split_once("==== end rightsize").unwrap();
        Summary::at_end_of(&format!("{through_summary}{:=<80}\n", "==== end rightsize "))
    });
    assert!(!given.next_request().is_empty());
    assert_eq!((shown.findings(), shown.next_request()), (given.findings(), given.next_request()));
}
