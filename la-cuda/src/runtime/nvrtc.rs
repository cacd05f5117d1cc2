//! NVRTC: choosing one that fits the driver and the GPU, and calling it.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt;
use std::path::{Path, PathBuf};

use la_core::Result;
use libloading::Library;

use super::CudaVersion;
use super::libraries::{OLDEST, unavailable};
use super::search::{self, Wanted, function};

/// What kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    /// A compute capability, such as 80.
    pub(crate) architecture: u32,
    /// Whether the result is PTX, which the driver compiles further for any later GPU.
    pub(crate) is_ptx: bool,
}

impl Target {
    /// Whether Hopper's own instructions can be used.
    pub(crate) fn is_hopper(self) -> bool {
        self == Self { architecture: 90, is_ptx: false }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, suffix) = (if self.is_ptx { "compute" } else { "sm" }, if self.is_hopper() { "a" } else { "" });
        write!(f, "{kind}_{}{suffix}", self.architecture)
    }
}

/// What one NVRTC can do.
#[derive(Clone, Debug)]
pub(crate) struct Abilities {
    pub(crate) version: CudaVersion,
    architectures: Vec<u32>,
}

impl Abilities {
    /// The best target for a GPU of this `architecture`, or why there is none.
    ///
    /// A cubin runs on any driver of its major version or a later one. PTX needs a driver no older than its compiler.
    fn target(&self, driver: CudaVersion, architecture: u32, must_be_ptx: bool) -> Result<Target, String> {
        let version = self.version;
        let nearest = self.architectures.iter().copied().filter(|&known| known <= architecture).max();
        match nearest.map(|nearest| Target { architecture: nearest, is_ptx: must_be_ptx || nearest < architecture }) {
            _ if version < OLDEST => Err(format!("is {version}, older than {OLDEST}")),
            _ if version.major > driver.major => Err(format!("is {version}, but the driver supports CUDA {driver}")),
            None => Err(format!("is {version}, which no longer compiles for sm_{architecture}")),
            Some(Target { is_ptx: true, .. }) if version > driver => {
                Err(format!("is {version}, which lacks sm_{architecture}, and whose PTX is too new for CUDA {driver}"))
            }
            Some(target) => Ok(target),
        }
    }
}

type Program = *mut c_void;
type Strings = *const *const c_char;

/// The two functions that give the size of one of a program's outputs, and then the output.
struct Output {
    size: unsafe extern "C" fn(Program, *mut usize) -> c_int,
    read: unsafe extern "C" fn(Program, *mut u8) -> c_int,
}

pub(crate) struct Nvrtc {
    pub(crate) file: PathBuf,
    pub(crate) abilities: Abilities,
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: Output,
    cubin: Output,
    ptx: Output,
    _library: Library,
}

fn checked(status: c_int) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("gave error {status}")) }
}

/// A file, and the NVRTC in it with its target, or what is wrong with it.
type Candidate<N> = (PathBuf, Result<(N, Target), String>);

/// The first of `candidates` that compiles for the GPU itself, or else the first whose PTX will do.
fn best<N>(candidates: impl Iterator<Item = Candidate<N>>, must_be_ptx: bool) -> Result<(N, Target)> {
    let (mut by_ptx, mut rejected) = (None, Vec::new());
    for (file, fit) in candidates {
        match fit {
            Ok(fit) if must_be_ptx || !fit.1.is_ptx => return Ok(fit),
            Ok(fit) => _ = by_ptx.get_or_insert(fit),
            Err(reason) => rejected.push(format!("{} {reason}", file.display())),
        }
    }
    let found = if rejected.is_empty() {
        "NVRTC was not found".into()
    } else {
        format!("no NVRTC fits: {}", rejected.join("; "))
    };
    by_ptx.ok_or_else(|| {
        unavailable(format!(
            "{found}. Install the CUDA toolkit 12 or 13, or `pip install nvidia-cuda-nvrtc-cu12`, and, unless you call \
             manylane from Python, put its folder of libraries on LD_LIBRARY_PATH, or on Windows on PATH"
        ))
    })
}

impl Nvrtc {
    /// One for a GPU of this `architecture`, with what it is to compile for.
    pub(crate) fn choose(driver: CudaVersion, architecture: u32, must_be_ptx: bool) -> Result<(Self, Target)> {
        let fits = Self::candidates(driver, |abilities| abilities.target(driver, architecture, must_be_ptx));
        best(fits, must_be_ptx).inspect(|(nvrtc, _)| Wanted::Nvrtc.load_companions(&nvrtc.file))
    }

    /// Fails if none would do for any GPU on this driver.
    pub(crate) fn check_for(driver: CudaVersion) -> Result<()> {
        let newest = |abilities: &Abilities| abilities.architectures.iter().copied().max().unwrap_or_default();
        best(Self::candidates(driver, |abilities| abilities.target(driver, newest(abilities), false)), false).map(drop)
    }

    /// Each NVRTC that can be loaded, in the order of the search, with its `target` or the reason that it has none.
    fn candidates(
        driver: CudaVersion,
        target: impl Fn(&Abilities) -> Result<Target, String>,
    ) -> impl Iterator<Item = Candidate<Self>> {
        Wanted::Nvrtc.candidates(driver).into_iter().filter_map(move |file| {
            let nvrtc = Self::new(&file, search::open(&file)?);
            Some((file, nvrtc.and_then(|nvrtc| target(&nvrtc.abilities).map(|target| (nvrtc, target)))))
        })
    }

    fn new(file: &Path, library: Library) -> Result<Self, String> {
        type Counting = unsafe extern "C" fn(*mut c_int) -> c_int;
        // SAFETY: these are the types in nvrtc.h, and `Self` keeps the library. Each pointer has room for its answer.
        unsafe {
            let (mut major, mut minor, mut count) = (0, 0, 0);
            let version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int = function(&library, "nvrtcVersion")?;
            checked(version(&mut major, &mut minor))?;
            checked(function::<Counting>(&library, "nvrtcGetNumSupportedArchs")?(&mut count))?;
            let mut architectures = vec![0_u32; count.max(0) as usize];
            checked(function::<Counting>(&library, "nvrtcGetSupportedArchs")?(architectures.as_mut_ptr().cast()))?;
            let output = |name: &str| -> Result<_, String> {
                Ok(Output { size: function(&library, &format!("{name}Size"))?, read: function(&library, name)? })
            };
            Ok(Self {
                file: file.to_owned(),
                abilities: Abilities {
                    version: CudaVersion { major: major as u32, minor: minor as u32 },
                    architectures,
                },
                create: function(&library, "nvrtcCreateProgram")?,
                compile: function(&library, "nvrtcCompileProgram")?,
                destroy: function(&library, "nvrtcDestroyProgram")?,
                log: output("nvrtcGetProgramLog")?,
                cubin: output("nvrtcGetCUBIN")?,
                ptx: output("nvrtcGetPTX")?,
                _library: library,
            })
        }
    }

    /// A cubin or PTX of the first of `files`, each a name and a text. It may include the others.
    pub(super) fn compile(
        &self,
        files: &[(&str, &str)],
        options: &[String],
        target: Target,
    ) -> Result<Vec<u8>, String> {
        fn terminated<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Vec<CString>, String> {
            texts.map(|text| CString::new(text).map_err(|error| error.to_string())).collect()
        }
        let (names, texts) =
            (terminated(files.iter().map(|file| file.0))?, terminated(files.iter().map(|file| file.1))?);
        let options = terminated(options.iter().map(String::as_str))?;
        let [names, texts, options] =
            [&names, &texts, &options].map(|list| list.iter().map(|text| text.as_ptr()).collect::<Vec<_>>());
        let (mut program, headers) = (std::ptr::null_mut(), files.len() as c_int - 1);
        // SAFETY: each list holds as many live C strings as NVRTC is told, each output has the room that it asked for,
        // and the program is not used after it is destroyed.
        unsafe {
            checked((self.create)(
                &mut program,
                texts[0],
                names[0],
                headers,
                texts[1..].as_ptr(),
                names[1..].as_ptr(),
            ))?;
            let read = |output: &Output| {
                let mut size = 0;
                checked((output.size)(program, &mut size))?;
                let mut bytes = vec![0; size];
                checked((output.read)(program, bytes.as_mut_ptr())).map(|()| bytes)
            };
            let image = match checked((self.compile)(program, options.len() as c_int, options.as_ptr())) {
                Ok(()) => read(if target.is_ptx { &self.ptx } else { &self.cubin }),
                Err(error) => {
                    let log = read(&self.log).unwrap_or_default();
                    Err(format!("{error}\n{}", String::from_utf8_lossy(&log).trim_end_matches('\0')))
                }
            };
            (self.destroy)(&mut program);
            image
        }
    }
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NVRTC {} ({})", self.abilities.version, self.file.display())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_names_each_file_and_what_is_wrong_with_it() {
        let driver = CudaVersion { major: 12, minor: 2 };
        let candidates = [("old", 11, 8), ("new", 13, 0), ("newer_ptx", 12, 6)].map(|(file, major, minor)| {
            let abilities = Abilities { version: CudaVersion { major, minor }, architectures: vec![75, 90] };
            (PathBuf::from(file), abilities.target(driver, 120, false).map(|target| ((), target)))
        });
        let message = best(candidates.into_iter(), false).unwrap_err().to_string();
        for part in
            ["old is 11.8, older than 12.1", "new is 13.0, but the driver supports CUDA 12.2", "newer_ptx is 12.6"]
        {
            assert!(message.contains(part), "{message}");
        }
    }
}
