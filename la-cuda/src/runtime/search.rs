//! The files that may be NVRTC or cuBLAS, in the order in which they are tried.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use libloading::Library;

use super::{CudaVersion, lock};
use crate::Cuda;

/// Files of these major versions are tried even beside an older driver, so that an error can say what is wrong with them.
const MAJORS: [u32; 2] = [11, 13];

static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

impl Cuda {
    /// Names folders that may hold NVRTC and cuBLAS, such as those of NVIDIA's Python wheels. They are searched first.
    ///
    /// Call it before the first GPU is opened or counted.
    pub fn add_library_folders(folders: impl IntoIterator<Item = PathBuf>) {
        lock(&FOLDERS).extend(folders);
    }
}

#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Nvrtc,
    Cublas,
}

impl Wanted {
    /// The names of its file, newest first.
    fn names(self, driver: CudaVersion, is_windows: bool) -> Vec<String> {
        let stem = match self {
            Self::Nvrtc => "nvrtc",
            Self::Cublas => "cublas",
        };
        let name = |major| match (self, is_windows) {
            (Self::Nvrtc, true) => format!("nvrtc64_{major}0_0.dll"),
            (Self::Cublas, true) => format!("cublas64_{major}.dll"),
            (_, false) => format!("lib{stem}.so.{major}"),
        };
        let versioned = (MAJORS[0]..=MAJORS[1].max(driver.major)).rev().map(name);
        versioned.chain((!is_windows).then(|| format!("lib{stem}.so"))).collect()
    }

    /// The added folders, the library path, what the system's loader finds by name, and the toolkit's folders.
    pub(super) fn candidates(self, driver: CudaVersion) -> Vec<PathBuf> {
        let names = self.names(driver, cfg!(windows));
        let in_folder = |folder: PathBuf| names.iter().map(move |name| folder.join(name)).filter(|file| file.is_file());
        let added = lock(&FOLDERS).clone();
        let newest_added = names.iter().flat_map(|name| added.iter().map(move |folder| folder.join(name)));
        let path = env::var_os(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }).unwrap_or_default();
        let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let toolkit_folders = toolkits.flat_map(|root| ["lib64", "bin", "bin/x64"].map(|folder| root.join(folder)));
        (newest_added.filter(|file| file.is_file()))
            .chain(env::split_paths(&path).filter(|folder| folder.is_absolute()).flat_map(in_folder))
            .chain(names.iter().map(PathBuf::from))
            .chain(toolkit_folders.flat_map(in_folder))
            .collect()
    }

    /// Loads the files beside `file` that it will ask for by name. Once loaded, they are found wherever they lie.
    pub(super) fn load_companions(self, file: &Path) {
        let prefixes = match self {
            Self::Nvrtc => ["libnvrtc-builtins.so.", "nvrtc-builtins64_"],
            Self::Cublas => ["libcublasLt.so.", "cublasLt64_"],
        };
        let is_companion = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let neighbours = file.parent().map(Path::read_dir).into_iter().flatten().flatten().flatten();
        for companion in neighbours.filter(|entry| is_companion(&entry.file_name().to_string_lossy())) {
            std::mem::forget(open(&companion.path()));
        }
    }
}

pub(super) fn open(file: &Path) -> Option<Library> {
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    unsafe { Library::new(file) }.inspect_err(|error| log::debug!("loading {}: {error}", file.display())).ok()
}

/// A function of `library`.
///
/// # Safety
/// `F` is the function's type, and the result is called only while the library stays loaded.
pub(super) unsafe fn function<F: Copy>(library: &Library, name: &str) -> Result<F, String> {
    // SAFETY: by the caller's promise.
    unsafe { library.get::<F>(name) }.map(|symbol| *symbol).map_err(|_| format!("has no {name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_has_its_own_names() {
        let driver = CudaVersion { major: 12, minor: 4 };
        assert_eq!(Wanted::Nvrtc.names(driver, true), ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_110_0.dll"]);
        assert_eq!(Wanted::Cublas.names(driver, true)[1], "cublas64_12.dll");
    }
}
