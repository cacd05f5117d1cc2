//! Headers of `f32` arrays, without the values that they describe.

pub fn npy(shape: &[u64]) -> Vec<u8> {
    let lengths: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({lengths}), }}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}

/// The header, and the bytes that must follow it.
pub fn safetensors(tensors: &[(&str, &[u64])]) -> (Vec<u8>, u64) {
    let (mut index, mut end) = (serde_json::Map::new(), 0);
    for &(name, shape) in tensors {
        let start = end;
        end += if shape.contains(&0) { 0 } else { 4 * shape.iter().product::<u64>() };
        index.insert(name.into(), serde_json::json!({"dtype": "F32", "shape": shape, "data_offsets": [start, end]}));
    }
    let text = serde_json::Value::Object(index).to_string();
    ([&(text.len() as u64).to_le_bytes()[..], text.as_bytes()].concat(), end)
}
