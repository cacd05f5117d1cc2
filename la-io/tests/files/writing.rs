use std::fs;
use std::path::Path;

use la_io::{Archive, OutputDir, Tensor, write_file};
use safetensors::SafeTensors;
use tempfile::tempdir;

fn listing(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

#[test]
fn files_appear_together_at_the_commit() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("new/out");
    let mut out = OutputDir::create(&path).unwrap();
    out.write("notes.txt", "text").unwrap();
    let mut fixed = out.npy::<i64>("fixed.npy", &[2, 2]).unwrap();
    let mut growing = out.growing_npy::<i64>("growing.npy", &[2]).unwrap();
    for chunk in [&[1, -2, 3][..], &[4]] {
        fixed.write(chunk).unwrap();
        growing.write(chunk).unwrap();
    }
    fixed.finish().unwrap();
    growing.finish().unwrap();
    assert!(listing(&path).iter().all(|name| name.starts_with('.')));
    out.commit().unwrap();
    assert_eq!(listing(&path), ["fixed.npy", "growing.npy", "notes.txt"]);
    for name in ["fixed.npy", "growing.npy"] {
        let file = npyz::NpyFile::new(fs::File::open(path.join(name)).unwrap()).unwrap();
        assert_eq!(file.shape(), [2, 2]);
        assert_eq!(file.into_vec::<i64>().unwrap(), [1, -2, 3, 4]);
        assert_eq!(la_io::Array::open(path.join(name)).unwrap().read_integers().unwrap(), [1, -2, 3, 4]);
    }
}

#[test]
fn an_incomplete_file_keeps_every_old_one_and_leaves_nothing() {
    let folder = tempdir().unwrap();
    write_file(folder.path().join("a.txt"), "old").unwrap();
    let mut out = OutputDir::create(folder.path()).unwrap();
    out.write("a.txt", "new").unwrap();
    assert!(out.write_npy("short.npy", &[3], &[1.0f32]).is_err());
    assert!(out.commit().unwrap_err().to_string().contains("short.npy"));
    assert_eq!(listing(folder.path()), ["a.txt"]);
    assert_eq!(fs::read(folder.path().join("a.txt")).unwrap(), b"old");
}

#[test]
fn safetensors_output_is_read_by_the_reference_crate() {
    let folder = tempdir().unwrap();
    let mut out = OutputDir::create(folder.path()).unwrap();
    let tensors = [Tensor::new("w", &[1, 2], &[1.0, 2.0]), Tensor::new("b", &[1], &[3.0])];
    out.write_safetensors("m.safetensors", &tensors, &[("version", "1")]).unwrap();
    out.commit().unwrap();
    let path = folder.path().join("m.safetensors");
    let bytes = fs::read(&path).unwrap();
    let file = SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(file.tensor("w").unwrap().shape(), [1, 2]);
    assert_eq!(file.tensor("b").unwrap().data(), 3f32.to_le_bytes());
    assert_eq!(Archive::open(&path).unwrap().metadata("version"), Some("1"));

    let mut out = OutputDir::create(folder.path()).unwrap();
    assert!(out.write_safetensors("bad", &[Tensor::new("w", &[3], &[1.0])], &[]).is_err());
}

#[cfg(unix)]
#[test]
fn an_array_larger_than_the_disk_is_refused_before_its_first_value() {
    let folder = tempdir().unwrap();
    let mut out = OutputDir::create(folder.path()).unwrap();
    let message = out.npy::<f64>("y.npy", &[1 << 31, 1 << 31]).unwrap_err().to_string();
    assert!(message.contains("y.npy: it needs 36893488147419103232 bytes, but the disk has"), "{message}");
    drop(out);
    assert_eq!(listing(folder.path()), [""; 0]);
}

#[cfg(unix)]
#[test]
fn a_symbolic_link_is_followed() {
    let folder = tempdir().unwrap();
    let (real, link) = (folder.path().join("real"), folder.path().join("link"));
    fs::write(&real, "old").unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    write_file(&link, "new").unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read(real).unwrap(), b"new");
}

#[test]
fn commits_into_one_folder_never_mix() {
    let folder = tempdir().unwrap();
    let names: Vec<String> = (0..20).map(|file| format!("{file:02}.txt")).collect();
    let together = std::sync::Barrier::new(4);
    for _ in 0..20 {
        let write = |writer: u8| {
            let mut out = OutputDir::create(&folder).unwrap();
            names.iter().for_each(|name| out.write(name, [writer]).unwrap());
            together.wait();
            out.commit().unwrap();
        };
        std::thread::scope(|scope| (0..4).for_each(|writer| drop(scope.spawn(move || write(writer)))));
        let contents: Vec<_> = names.iter().map(|name| fs::read(folder.path().join(name)).unwrap()).collect();
        assert!(contents.iter().all(|bytes| *bytes == contents[0]), "{contents:?}");
        assert_eq!(listing(folder.path()), names);
    }
}

#[test]
fn the_hidden_files_of_a_living_writer_are_not_abandoned() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(".manylane-killed.partial"), "").unwrap();
    let mut out = OutputDir::create(&folder).unwrap();
    ["a", "b"].iter().for_each(|name| out.write(name, "new").unwrap());
    la_io::remove_abandoned(folder.path());
    out.commit().unwrap();
    la_io::remove_abandoned(folder.path());
    assert_eq!(listing(folder.path()), ["a", "b"]);
}
