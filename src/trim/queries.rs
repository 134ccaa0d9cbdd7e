//! Queries. No command sets a result, so replay has to be made to arrive at it: by drawing as many
//! samples as an occlusion query counted, or by asking the same acceleration structure again. Other
//! queries are only made available.

use super::drawing::{self, Canvas};
use super::objects::{Made, Objects};
use super::script::{Queue, Script};
use super::{Call, Gpu};
use crate::codec::view::{self, decode};
use crate::codec::{Id, Result};
use crate::schema::{HandleType, Op, vk};
use rangemap::RangeSet;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

/// Of the square that an occlusion query's samples are drawn in.
const SIDE: u32 = 1024;

#[derive(Default)]
struct Pool {
    ty: u32,
    /// Queries that were never reset cannot be asked about.
    ever_reset: RangeSet<u32>,
    /// The flags that its queries were begun with.
    control: u32,
    /// The acceleration structure that each query was last about.
    subjects: FxHashMap<u32, Id>,
}

#[derive(Default)]
pub struct Queries(FxHashMap<Id, Pool>);

impl Queries {
    /// Takes in a call of the host's, or a command that has been submitted.
    pub fn observe(&mut self, call: Call) -> Result<()> {
        let payload = call.payload;
        match call.command.op {
            Op::CreateQueryPool => {
                let call: view::CreateQueryPool = decode(payload)?;
                let Some((id, info)) = call.query_pool.zip(call.create_info) else { return Ok(()) };
                self.0.insert(id, Pool { ty: info.query_type, ..Pool::default() });
                if info.flags & vk::QUERY_POOL_CREATE_RESET_BIT_KHR != 0 {
                    self.reset(id, 0, info.query_count);
                }
            }
            // The two have the same parameters, after a device or a command buffer.
            Op::ResetQueryPool | Op::CmdResetQueryPool => {
                let call: view::ResetQueryPool = decode(payload)?;
                self.reset(call.query_pool, call.first_query, call.query_count);
            }
            Op::CmdBeginQuery | Op::CmdBeginQueryIndexedEXT => {
                let call: view::CmdBeginQuery = decode(payload)?;
                self.0.entry(call.query_pool).and_modify(|pool| pool.control |= call.flags);
            }
            Op::CmdWriteAccelerationStructuresPropertiesKHR => {
                let call: view::CmdWriteAccelerationStructuresPropertiesKHR = decode(payload)?;
                let subjects = (call.first_query..=u32::MAX).zip(call.acceleration_structures);
                self.0.entry(call.query_pool).and_modify(|pool| pool.subjects.extend(subjects));
            }
            _ => {}
        }
        Ok(())
    }

    fn reset(&mut self, pool: Id, first: u32, count: u32) {
        let queries = first..first.saturating_add(count);
        if let Some(pool) = self.0.get_mut(&pool).filter(|_| !queries.is_empty()) {
            pool.ever_reset.insert(queries);
        }
    }

    pub fn forget(&mut self, id: Id) {
        self.0.remove(&id);
    }

    pub fn write(
        &self,
        queue: Queue,
        objects: &Objects,
        made: &Made,
        gpu: &mut dyn Gpu,
        script: &mut Script,
    ) {
        for id in objects.of_device(queue.device, HandleType::QUERY_POOL) {
            if let Some(pool) = self.0.get(&id).filter(|it| !it.ever_reset.is_empty()) {
                let queries = pool.ever_reset.iter().flat_map(Clone::clone);
                let queries = queries.filter(|query| pool.can_restore(*query, made));
                let results = queries.filter_map(|it| Some((it, gpu.query_result(id, it)?)));
                script.scope(|script| pool.write(id, queue, &Vec::from_iter(results), script));
            }
        }
    }
}

impl Pool {
    fn can_restore(&self, query: u32, made: &Made) -> bool {
        [
            vk::QUERY_TYPE_OCCLUSION,
            vk::QUERY_TYPE_PIPELINE_STATISTICS,
            vk::QUERY_TYPE_TIMESTAMP,
            vk::QUERY_TYPE_TRANSFORM_FEEDBACK_STREAM_EXT,
            vk::QUERY_TYPE_PRIMITIVES_GENERATED_EXT,
            vk::QUERY_TYPE_MESH_PRIMITIVES_GENERATED_EXT,
        ]
        .contains(&self.ty)
            || self.subjects.get(&query).is_some_and(|structure| made.has(*structure))
    }

    /// `results` are those of the queries that are available.
    fn write(&self, id: Id, queue: Queue, results: &[(u32, u64)], script: &mut Script) {
        let counter = (self.ty == vk::QUERY_TYPE_OCCLUSION && !results.is_empty()).then(|| {
            let canvas = Canvas::new(script, queue.device.0, [SIDE; 2], None, json!({}));
            (canvas.pipeline(script, None, json!({})), canvas)
        });
        script.run(queue, |script| {
            for queries in self.ever_reset.iter() {
                let (first, count) = (queries.start, queries.len());
                let reset = json!({"queryPool": id.0, "firstQuery": first, "queryCount": count});
                script.record("vkCmdResetQueryPool", reset);
            }
            match &counter {
                Some((pipeline, canvas)) => canvas.render(script, |script| {
                    for &(query, count) in results {
                        self.repeat(id, query, script, |script| draw(script, *pipeline, count));
                    }
                }),
                None => results.iter().for_each(|it| self.repeat(id, it.0, script, |_| {})),
            }
        });
    }

    /// `work` is what a query that is begun and ended gets to count.
    fn repeat(&self, id: Id, query: u32, script: &mut Script, work: impl FnOnce(&mut Script)) {
        let with = |mut arguments: Value| {
            arguments["queryPool"] = id.0.into();
            arguments
        };
        if let Some(structure) = self.subjects.get(&query) {
            let asked = json!({"pAccelerationStructures": [structure.0], "queryType": self.ty, "firstQuery": query});
            script.record("vkCmdWriteAccelerationStructuresPropertiesKHR", with(asked));
        } else if self.ty == vk::QUERY_TYPE_TIMESTAMP {
            let stage = vk::PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT;
            let stamp = json!({"pipelineStage": stage, "query": query});
            script.record("vkCmdWriteTimestamp", with(stamp));
        } else {
            script.record("vkCmdBeginQuery", with(json!({"query": query, "flags": self.control})));
            work(script);
            script.record("vkCmdEndQuery", with(json!({"query": query})));
        }
    }
}

/// Draws this many samples, as whole squares, whole rows and a part of a row.
fn draw(script: &mut Script, pipeline: u64, count: u64) {
    // Without the precise flag, a driver may give any number for "some".
    let count = u32::try_from(count).unwrap_or(1);
    let (squares, rows, rest) = (count / SIDE / SIDE, count / SIDE % SIDE, count % SIDE);
    for (size, times) in [([SIDE; 2], squares), ([SIDE, rows], 1), ([rest, 1], 1)] {
        if size[0] * size[1] * times > 0 {
            drawing::cover(script, pipeline, size, times);
        }
    }
}
