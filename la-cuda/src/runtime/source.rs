//! A kernel's source with its options, and its compilation by NVRTC.

use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use cudarc::nvrtc::{result, sys};
use la_core::{Error, Result, Scalar};

use super::libraries;

const OPERATION: &str = "compiling a kernel";

/// A file of this crate. Its name identifies it, so that a launch never hashes its text.
#[derive(Clone, Copy, Debug, Eq)]
struct File {
    name: &'static str,
    text: &'static str,
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Hash for File {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// Generated text, with its hash. Every launch looks its source up, and the text can be megabytes.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Text {
    hash: u64,
    text: Arc<str>,
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

/// One translation unit. It can always include `"common.cuh"`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    file: File,
    generated: Option<Text>,
    headers: Vec<File>,
    options: Vec<String>,
}

impl Source {
    /// A `.cu` file, under a name that no other file has.
    pub(crate) fn new(name: &'static str, text: &'static str) -> Self {
        let common = File { name: "common.cuh", text: include_str!("common.cuh") };
        Self { file: File { name, text }, generated: None, headers: vec![common], options: Vec::new() }
    }

    /// Text that was generated at run time.
    pub(crate) fn generated(name: &'static str, text: impl Into<Arc<str>>) -> Self {
        let text: Arc<str> = text.into();
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&text);
        Self { generated: Some(Text { hash, text }), ..Self::new(name, "") }
    }

    /// Offers another file to `#include`.
    pub(crate) fn header(mut self, name: &'static str, text: &'static str) -> Self {
        self.headers.push(File { name, text });
        self
    }

    pub(crate) fn define(self, name: &str, value: impl Display) -> Self {
        self.option(format!("-D{name}={value}"))
    }

    /// Makes `T` the type `real` of `common.cuh`.
    pub(crate) fn scalar<T: Scalar>(self) -> Self {
        self.define("REAL_BYTES", size_of::<T>())
    }

    /// Adds an option of NVRTC's, such as `--fmad=false`.
    pub(crate) fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    pub(super) fn name(&self) -> &'static str {
        self.file.name
    }

    fn text(&self) -> &str {
        self.generated.as_ref().map_or(self.file.text, |generated| &generated.text)
    }

    /// All options for a compute capability, such as 80. Hopper gets `sm_90a`, with its own instructions.
    fn options(&self, capability: u32) -> Vec<String> {
        let architecture = format!("--gpu-architecture=sm_{capability}{}", if capability == 90 { "a" } else { "" });
        [architecture, "--std=c++17".into()].into_iter().chain(self.options.iter().cloned()).collect()
    }

    /// Everything but NVRTC's version that decides the cubin.
    pub(super) fn fingerprint(&self, capability: u32) -> Vec<String> {
        let headers = self.headers.iter().flat_map(|header| [header.name, header.text]);
        [self.text()].into_iter().chain(headers).map(String::from).chain(self.options(capability)).collect()
    }

    /// Compiles to a cubin.
    pub(crate) fn compile(&self, capability: u32) -> Result<Vec<u8>> {
        let version = libraries::nvrtc()?;
        let fault = |detail: String| {
            Error::device(
                OPERATION,
                format!("NVRTC {version}, {} with {}: {detail}", self.name(), self.options(capability).join(" ")),
            )
        };
        let program = Program::new(self).map_err(fault)?;
        program.compile(&self.options(capability)).map_err(fault)
    }
}

struct Program(sys::nvrtcProgram);

impl Program {
    fn new(source: &Source) -> Result<Self, String> {
        let terminated = |text: &str| CString::new(text).map_err(|error| error.to_string());
        let (name, text) = (terminated(source.name())?, terminated(source.text())?);
        let names = source.headers.iter().map(|header| terminated(header.name)).collect::<Result<Vec<_>, _>>()?;
        let texts = source.headers.iter().map(|header| terminated(header.text)).collect::<Result<Vec<_>, _>>()?;
        let [name_list, text_list] =
            [&names, &texts].map(|list| list.iter().map(|text| text.as_ptr()).collect::<Vec<_>>());
        let (mut program, count) = (std::ptr::null_mut(), names.len() as i32);
        // SAFETY: NVRTC is present; both lists hold `count` live C strings, which it copies.
        unsafe {
            sys::nvrtcCreateProgram(
                &mut program,
                text.as_ptr(),
                name.as_ptr(),
                count,
                text_list.as_ptr(),
                name_list.as_ptr(),
            )
        }
        .result()
        .map_err(|error| error.to_string())?;
        Ok(Self(program))
    }

    fn compile(&self, options: &[String]) -> Result<Vec<u8>, String> {
        // SAFETY: the program is alive, and the cubin's buffer has the size that NVRTC asked for.
        unsafe {
            if let Err(error) = result::compile_program(self.0, options) {
                let log: Vec<c_char> = result::get_program_log(self.0).unwrap_or_default();
                return Err(format!(
                    "{error}\n{}",
                    String::from_utf8_lossy(bytemuck::cast_slice(&log)).trim_end_matches('\0')
                ));
            }
            let mut size = 0;
            sys::nvrtcGetCUBINSize(self.0, &mut size).result().map_err(|error| error.to_string())?;
            let mut cubin = vec![0_u8; size];
            sys::nvrtcGetCUBIN(self.0, cubin.as_mut_ptr().cast()).result().map_err(|error| error.to_string())?;
            Ok(cubin)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is alive, and is not used again.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}
