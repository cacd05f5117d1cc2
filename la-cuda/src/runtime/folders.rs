//! Loading NVRTC and cuBLAS from folders that the system's loader does not search.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::libraries::OLDEST;
use super::{CudaVersion, lock};
use crate::Cuda;

/// Those that have not been searched yet.
static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

impl Cuda {
    /// Names folders that may hold NVRTC and cuBLAS, such as those of NVIDIA's Python wheels on Linux.
    ///
    /// Call it before the first GPU is opened or counted, which loads the newest of them that the driver supports.
    pub fn add_library_folders(folders: impl IntoIterator<Item = PathBuf>) {
        lock(&FOLDERS).extend(folders);
    }
}

/// Once a library is loaded, the loader finds it by its name alone, which is how cudarc asks for it.
pub(super) fn load_libraries(driver: CudaVersion) {
    let mut folders = lock(&FOLDERS);
    for file in ["nvrtc", "cublas"].into_iter().flat_map(|library| files_of(library, &folders, driver)) {
        // SAFETY: loading NVIDIA's library runs only its own initialisers. It is never unloaded.
        match unsafe { libloading::Library::new(&file) } {
            Ok(library) => std::mem::forget(library),
            Err(error) => log::debug!("loading {}: {error}", file.display()),
        }
    }
    folders.clear();
}

/// The newest usable version of a library, after the built-in functions that it will ask for by name.
fn files_of(library: &str, folders: &[PathBuf], driver: CudaVersion) -> Vec<PathBuf> {
    let in_each_folder = |major| folders.iter().map(move |folder| folder.join(format!("lib{library}.so.{major}")));
    let Some(file) = (OLDEST.major..=driver.major).rev().flat_map(in_each_folder).find(|file| file.is_file()) else {
        return Vec::new();
    };
    let builtins = format!("lib{library}-builtins.so.");
    let is_builtins =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&builtins));
    let neighbours = file.parent().map(Path::read_dir).into_iter().flatten().flatten().flatten();
    neighbours.map(|entry| entry.path()).filter(is_builtins).chain([file.clone()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_library_that_the_driver_supports_is_chosen() {
        let root = tempfile::tempdir().unwrap();
        let folders = ["old", "new", "absent"].map(|name| root.path().join(name));
        let files = ["old/libnvrtc-builtins.so.12.9", "old/libnvrtc.so.12", "new/libnvrtc.so.13"];
        let files = files.map(|name| root.path().join(name));
        for file in &files {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let chosen = |library, major| files_of(library, &folders, CudaVersion { major, minor: 2 });
        assert_eq!(chosen("nvrtc", 12), files[..2]);
        assert_eq!(chosen("nvrtc", 13), files[2..]);
        assert!(chosen("cublas", 13).is_empty());
    }
}
