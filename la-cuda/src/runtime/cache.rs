//! Cubins on disk. Any fault of the cache costs a compilation and nothing else.
//!
//! A file is named by the hash of all that decides the cubin. It holds a checksum and then the
//! cubin, because the driver trusts what it loads.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use etcetera::BaseStrategy;
use la_core::Result;
use sha2::{Digest, Sha256};

const CHECKSUM_BYTES: usize = 32;

/// `MANYLANE_CACHE_DIR`, or a folder among the user's caches. An empty value turns the cache off.
pub(super) fn folder() -> Option<PathBuf> {
    match env::var_os("MANYLANE_CACHE_DIR") {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("manylane")),
    }
}

pub(super) fn path(folder: &Path, key: &[String]) -> PathBuf {
    let hash = key.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]));
    folder.join(format!("{:x}.v1.cubin", hash.finalize()))
}

/// The cubin stored under `key`, or else the one from `compile`, which is then stored.
pub(super) fn get_or_compile(
    folder: &Path,
    key: &[String],
    compile: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let path = path(folder, key);
    if let Ok(file) = fs::read(&path)
        && let Some((checksum, cubin)) = file.split_at_checked(CHECKSUM_BYTES)
        && Sha256::digest(cubin)[..] == *checksum
    {
        return Ok(cubin.to_vec());
    }
    let cubin = compile()?;
    if let Err(error) = store(folder, &path, &cubin) {
        log::debug!("cannot cache a kernel in {}: {error}", folder.display());
    }
    Ok(cubin)
}

/// Writes by renaming, so that other processes see the whole file or none.
fn store(folder: &Path, path: &Path, cubin: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&Sha256::digest(cubin))?;
    file.write_all(cubin)?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(folder: &Path, key: &[&str], compiled: &[u8]) -> Vec<u8> {
        let key: Vec<_> = key.iter().map(|part| part.to_string()).collect();
        get_or_compile(folder, &key, || Ok(compiled.to_vec())).unwrap()
    }

    #[test]
    fn a_cubin_is_reused_under_its_own_key_only() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(get(folder.path(), &["ab", "c"], b"first"), b"first");
        assert_eq!(get(folder.path(), &["ab", "c"], b"second"), b"first");
        assert_eq!(get(folder.path(), &["a", "bc"], b"third"), b"third");
    }

    /// The test runs itself in eight processes, which find their folder in the environment.
    #[test]
    fn processes_share_a_folder() {
        const FOLDER: &str = "MANYLANE_TEST_CACHE";
        let cubin = |key: u8| vec![key; 100_000];
        if let Some(folder) = env::var_os(FOLDER) {
            return (0..20)
                .for_each(|key| assert!(get(folder.as_ref(), &[&key.to_string()], &cubin(key)) == cubin(key)));
        }
        let folder = tempfile::tempdir().unwrap();
        let mut command = std::process::Command::new(env::current_exe().unwrap());
        command.arg("processes_share_a_folder").env(FOLDER, folder.path()).stdout(std::process::Stdio::null());
        for mut process in [(); 8].map(|()| command.spawn().unwrap()) {
            assert!(process.wait().unwrap().success());
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 20);
        assert!((0..20).all(|key| get(folder.path(), &[&key.to_string()], b"unused") == cubin(key)));
    }

    #[test]
    fn a_damaged_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        get(folder.path(), &["key"], b"first");
        let path = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
        for kept in [0, 5, CHECKSUM_BYTES + 2] {
            fs::write(&path, &fs::read(&path).unwrap()[..kept]).unwrap();
            assert_eq!(get(folder.path(), &["key"], b"again"), b"again");
            assert_eq!(get(folder.path(), &["key"], b"unused"), b"again");
        }
    }

    #[test]
    fn a_folder_that_cannot_be_written_only_costs_the_compilation() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(get(&file.path().join("cache"), &["key"], b"first"), b"first");
    }
}
