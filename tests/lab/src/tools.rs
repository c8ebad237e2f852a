//! Finds the outside programs that the lab runs, and installs pinned versions if they are missing.

use std::env::{self, consts};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

const KUBERNETES_VERSION: &str = "1.34.3";
const ETCD_VERSION: &str = "3.4.16";
const HELM_VERSION: &str = "4.2.0";
const ENVTEST_INDEX: &str =
    "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";

/// The path of `etcd`, `kube-apiserver` or `kubectl`.
///
/// `NODEADDR_KUBERNETES_VERSION`, such as `1.30.3`, chooses a version. Without it, programs that
/// are already installed will do.
pub fn kubernetes(program: &str) -> Result<PathBuf> {
    let version = match (chosen_kubernetes_version(), installed(program)) {
        (Some(version), _) => version,
        (None, Some(found)) => return Ok(found),
        (None, None) => KUBERNETES_VERSION.to_owned(),
    };
    let envtest = envtest_release(&version)?;
    let packages = [
        format!("kubernetes-server={version}"),
        format!("kubernetes-client={version}"),
        format!("etcd={ETCD_VERSION}"),
    ];
    let dir = install_once(&format!("control-plane-{version}"), |dir| {
        from_conda_or(dir, &packages, |dir| install_envtest(dir, &envtest))
    })?;
    Ok(dir.join("bin").join(program))
}

pub fn chosen_kubernetes_version() -> Option<String> {
    let version = env::var("NODEADDR_KUBERNETES_VERSION").ok().filter(|version| !version.is_empty())?;
    Some(version.trim_start_matches('v').to_owned())
}

fn installed(program: &str) -> Option<PathBuf> {
    let asset = env::var_os("KUBEBUILDER_ASSETS").map(|dir| Path::new(&dir).join(program));
    asset.filter(|path| path.is_file()).or_else(|| on_path(program))
}

/// envtest is published for the first release of each minor version, and for few of the later ones.
fn envtest_release(version: &str) -> Result<String> {
    let numbers: Result<Vec<u32>, _> = version.split('.').map(str::parse).collect();
    match numbers.as_deref() {
        Ok([major, minor, _]) => Ok(format!("v{major}.{minor}.0")),
        _ => bail!("NODEADDR_KUBERNETES_VERSION is {version:?}; expected a version such as {KUBERNETES_VERSION}"),
    }
}

/// The path of `helm`.
pub fn helm() -> Result<PathBuf> {
    if let Some(found) = on_path("helm") {
        return Ok(found);
    }
    let packages = [format!("kubernetes-helm={HELM_VERSION}")];
    let dir =
        install_once(&format!("lab-helm-{HELM_VERSION}"), |dir| from_conda_or(dir, &packages, install_helm_release))?;
    Ok(dir.join("bin/helm"))
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file())
}

/// Fills the cache directory `name` by calling `install`, unless that has succeeded before.
/// A file lock makes concurrent callers, in any process, wait for the first.
pub fn install_once(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("neither XDG_CACHE_HOME nor HOME is set")?
        .join("nodeaddr");
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;

    let dir = cache.join(name);
    let complete = dir.join(".complete");
    if !complete.exists() {
        eprintln!("Installing {name} into {}", dir.display());
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        install(&dir).with_context(|| format!("installing {name}"))?;
        File::create(complete)?;
    }
    Ok(dir)
}

/// Runs a command to its end and returns its standard output.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("starting {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {stderr}");
    Ok(String::from_utf8(output.stdout)?)
}

fn from_conda_or(dir: &Path, packages: &[String], fallback: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let Some(micromamba) = on_path("micromamba") else {
        return fallback(dir);
    };
    run(Command::new(micromamba)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge", "--prefix"])
        .arg(dir)
        .args(packages))
    .map(drop)
}

fn install_envtest(dir: &Path, release: &str) -> Result<()> {
    let index: Value = serde_saphyr::from_str(&run(curl().arg(ENVTEST_INDEX))?)?;
    let archive = format!("envtest-{release}-{}.tar.gz", platform());
    let entry = &index["releases"][release][&archive];
    let (Some(url), Some(sha512)) = (entry["selfLink"].as_str(), entry["hash"].as_str()) else {
        bail!("{ENVTEST_INDEX} does not list {archive}; set KUBEBUILDER_ASSETS instead");
    };
    unpack_verified(url, sha512, dir, 2)
}

fn install_helm_release(dir: &Path) -> Result<()> {
    let url = format!("https://get.helm.sh/helm-v{HELM_VERSION}-{}.tar.gz", platform());
    let published = run(curl().arg(format!("{url}.sha256sum")))?;
    unpack_verified(&url, first_word(&published), dir, 1)
}

/// Unpacks an archive into `dir/bin` if it has the given SHA-256 or SHA-512 digest.
fn unpack_verified(url: &str, digest: &str, dir: &Path, strip_components: u8) -> Result<()> {
    let archive = tempfile::NamedTempFile::new()?;
    run(curl().arg("--output").arg(archive.path()).arg(url))?;
    let actual = sha2(archive.path(), digest.len() * 4)?;
    ensure!(actual == digest, "{url} has the checksum {actual}, but {digest} is published");

    let bin = dir.join("bin");
    fs::create_dir_all(&bin)?;
    run(Command::new("tar")
        .arg("-xzf")
        .arg(archive.path())
        .arg(format!("--strip-components={strip_components}"))
        .current_dir(bin))
    .map(drop)
}

fn sha2(file: &Path, bits: usize) -> Result<String> {
    let output = match on_path(&format!("sha{bits}sum")) {
        Some(program) => run(Command::new(program).arg(file))?,
        None => run(Command::new("shasum").args(["-a", &bits.to_string()]).arg(file))?,
    };
    Ok(first_word(&output).to_owned())
}

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or_default()
}

fn curl() -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--silent", "--show-error", "--location", "--retry", "3"]);
    curl
}

/// This machine in Go's words, such as `linux-amd64`.
fn platform() -> String {
    let os = consts::OS.replace("macos", "darwin");
    let arch = consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    format!("{os}-{arch}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubernetes_version_has_three_numbers() {
        assert_eq!(envtest_release("1.30.3").ok().as_deref(), Some("v1.30.0"));
        for wrong in ["1.30", "latest", "1.30.x", "../1.2"] {
            assert!(envtest_release(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn an_archive_is_unpacked_only_with_the_right_checksum() -> Result<()> {
        let dir = tempfile::tempdir()?;
        let dir = dir.path();
        fs::create_dir_all(dir.join("controller-tools/envtest"))?;
        fs::write(dir.join("controller-tools/envtest/etcd"), "program")?;
        run(Command::new("tar").args(["-czf", "release.tgz", "controller-tools"]).current_dir(dir))?;
        let archive = dir.join("release.tgz");
        let url = format!("file://{}", archive.display());

        assert!(unpack_verified(&url, &"0".repeat(128), dir, 2).is_err());
        assert!(!dir.join("bin").exists());
        unpack_verified(&url, &sha2(&archive, 512)?, dir, 2)?;
        assert_eq!(fs::read_to_string(dir.join("bin/etcd"))?, "program");
        Ok(())
    }
}
