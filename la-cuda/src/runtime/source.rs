//! A kernel's source with its options, and its compilation by NVRTC.

use std::fmt::Display;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use la_core::{Error, Result, Scalar};

use super::nvrtc::{Nvrtc, Target};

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

    fn options(&self, target: Target) -> Vec<String> {
        let architecture = format!("--gpu-architecture={target}");
        [architecture, "--std=c++17".into()].into_iter().chain(self.options.iter().cloned()).collect()
    }

    /// Everything but NVRTC's version that decides the result.
    pub(super) fn fingerprint(&self, target: Target) -> Vec<String> {
        let headers = self.headers.iter().flat_map(|header| [header.name, header.text]);
        [self.text()].into_iter().chain(headers).map(String::from).chain(self.options(target)).collect()
    }

    /// Compiles to a cubin, or to PTX.
    pub(crate) fn compile(&self, nvrtc: &Nvrtc, target: Target) -> Result<Vec<u8>> {
        let headers = self.headers.iter().map(|header| (header.name, header.text));
        let (files, options): (Vec<_>, _) =
            ([(self.name(), self.text())].into_iter().chain(headers).collect(), self.options(target));
        nvrtc.compile(&files, &options, target).map_err(|detail| {
            Error::device(OPERATION, format!("{} with {}: {nvrtc} {detail}", self.name(), options.join(" ")))
        })
    }
}
