//! Typed views read what the walker reads.

use crate::files;
use crate::random::Generator;
use vkwitness::codec::view::{self, List, Wire};
use vkwitness::codec::{Reader, Value};
use vkwitness::schema;

/// Hands `check` seeded calls, read both ways. The view must end where the payload does.
fn compare<T: Wire<'static>>(name: &str, check: impl Fn(T, &Value)) {
    let command = schema::command_by_name(name).unwrap();
    for seed in 0..200 {
        let payload = files::random_call(command, &mut Generator::new(seed)).1.leak();
        let mut reader = Reader::new(payload);
        let typed = reader.read().unwrap();
        assert!(reader.rest().is_empty(), "{name}, seed {seed}");
        check(typed, &Value::of_call(command, payload).unwrap());
    }
}

fn number(value: &Value, path: &str) -> u64 {
    path.split('.').fold(value, Value::get).scalar().unwrap()
}

fn pairs<'a, T: Wire<'static>>(
    list: List<'static, T>,
    array: &'a Value,
) -> Vec<(T, &'a Value<'a>)> {
    assert_eq!(list.len(), array.elements().len());
    list.zip(array.elements()).collect()
}

#[test]
fn barriers_agree() {
    compare("vkCmdPipelineBarrier", |call: view::CmdPipelineBarrier, value| {
        for (barrier, value) in pairs(call.image_memory_barriers, value.get("pImageMemoryBarriers"))
        {
            assert_eq!(barrier.image.0, number(value, "image"));
            let layers = barrier.subresource_range.layer_count;
            assert_eq!(u64::from(layers), number(value, "subresourceRange.layerCount"));
        }
    });
    compare("vkCmdPipelineBarrier2KHR", |call: view::CmdPipelineBarrier2, value| {
        let barriers = call.dependency_info.map(|info| info.buffer_memory_barriers);
        let array = value.get("pDependencyInfo").get("pBufferMemoryBarriers");
        for (barrier, value) in pairs(barriers.unwrap_or_default(), array) {
            assert_eq!(barrier.dst_stage_mask, number(value, "dstStageMask"));
            assert_eq!(barrier.size, number(value, "size"));
        }
    });
}

#[test]
fn strings_chains_and_outputs_agree() {
    compare("vkCreateDevice", |call: view::CreateDevice, value| {
        assert_eq!(call.device.map(|id| id.0), value.get("pDevice").scalar());
        let (Some(info), value) = (call.create_info, value.get("pCreateInfo")) else { return };
        let extensions = value.get("ppEnabledExtensionNames");
        for (name, value) in pairs(info.pp_enabled_extension_names, extensions) {
            assert_eq!(Value::Text(name.0.unwrap()), *value);
        }
        let links = std::iter::successors(Some(value.get("pNext")), |link| Some(link.get("pNext")));
        let s_types = links.map_while(|link| link.get("sType").scalar());
        assert!(s_types.eq(info.next.links().map(|link| u64::from(link.0))));
    });
}

#[test]
fn unions_and_nested_arrays_agree() {
    type Build = view::CmdBuildAccelerationStructuresKHR<'static>;
    compare("vkCmdBuildAccelerationStructuresKHR", |call: Build, value| {
        for (info, value) in pairs(call.infos, value.get("pInfos")) {
            for (geometry, value) in pairs(info.geometries, value.get("pGeometries")) {
                let stride = value.get("geometry").get("vertexStride").scalar();
                assert_eq!(geometry.triangles.map(|it| it.vertex_stride), stride);
                assert_eq!(u64::from(geometry.flags), number(value, "flags"));
            }
        }
        for (row, value) in pairs(call.pp_build_range_infos, value.get("ppBuildRangeInfos")) {
            for (range, value) in pairs(row, value) {
                assert_eq!(u64::from(range.transform_offset), number(value, "transformOffset"));
            }
        }
    });
}

#[test]
fn template_data_agrees() {
    type Update = view::UpdateDescriptorSetWithTemplate<'static>;
    compare("vkUpdateDescriptorSetWithTemplate", |call: Update, value| {
        for (buffer, value) in pairs(call.data.buffers, value.get("pData").get("bufferInfos")) {
            assert_eq!(buffer.range, number(value, "range"));
        }
    });
}
