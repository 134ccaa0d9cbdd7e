use ash::vk;

use super::{Cmd, Gpu, Use};

/// Long enough for a loaded machine, yet a lost signal fails instead of hanging.
const PATIENCE_NS: u64 = 60_000_000_000;

/// The command buffers and semaphores of one submission.
#[derive(Default)]
pub struct Batch {
    commands: Vec<vk::CommandBufferSubmitInfo<'static>>,
    waits: Vec<vk::SemaphoreSubmitInfo<'static>>,
    signals: Vec<vk::SemaphoreSubmitInfo<'static>>,
    fence: vk::Fence,
}

impl Batch {
    pub fn of(commands: &[Cmd]) -> Self {
        let info = |cmd: &Cmd| vk::CommandBufferSubmitInfo::default().command_buffer(cmd.handle);
        Self { commands: commands.iter().map(info).collect(), ..Self::default() }
    }

    /// `value` is ignored for a binary semaphore.
    pub fn wait(mut self, semaphore: vk::Semaphore, value: u64, before: Use) -> Self {
        self.waits.push(operation(semaphore, value, before));
        self
    }

    pub fn signal(mut self, semaphore: vk::Semaphore, value: u64, after: Use) -> Self {
        self.signals.push(operation(semaphore, value, after));
        self
    }

    pub fn fence(self, fence: vk::Fence) -> Self {
        Self { fence, ..self }
    }
}

fn operation(semaphore: vk::Semaphore, value: u64, scope: Use) -> vk::SemaphoreSubmitInfo<'static> {
    vk::SemaphoreSubmitInfo::default().semaphore(semaphore).value(value).stage_mask(scope.stage)
}

impl Gpu {
    pub fn submit_batch(&self, batch: Batch) {
        self.submit_to(*self.queue.lock().unwrap(), batch);
    }

    pub fn submit_to(&self, queue: vk::Queue, batch: Batch) {
        let info = vk::SubmitInfo2::default()
            .wait_semaphore_infos(&batch.waits)
            .command_buffer_infos(&batch.commands)
            .signal_semaphore_infos(&batch.signals);
        unsafe { self.queue_submit2(queue, &[info], batch.fence) }.unwrap();
    }

    /// The same through `vkQueueSubmit`, for binary semaphores, which it signals after all stages.
    pub fn legacy_submit(&self, batch: Batch) {
        let semaphores = |list: &[vk::SemaphoreSubmitInfo]| {
            list.iter().map(|it| it.semaphore).collect::<Vec<_>>()
        };
        let (waits, signals) = (semaphores(&batch.waits), semaphores(&batch.signals));
        let stage = |wait: &vk::SemaphoreSubmitInfo| {
            vk::PipelineStageFlags::from_raw(wait.stage_mask.as_raw() as u32)
        };
        let stages: Vec<_> = batch.waits.iter().map(stage).collect();
        let commands: Vec<_> = batch.commands.iter().map(|it| it.command_buffer).collect();
        let [waited, signalled] = [&batch.waits, &batch.signals]
            .map(|list| Vec::from_iter(list.iter().map(|it| it.value)));
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&waited)
            .signal_semaphore_values(&signalled);
        let mut info = vk::SubmitInfo::default()
            .wait_semaphores(&waits)
            .wait_dst_stage_mask(&stages)
            .command_buffers(&commands)
            .signal_semaphores(&signals);
        if waited.iter().chain(&signalled).any(|value| *value != 0) {
            info = info.push_next(&mut values);
        }
        unsafe { self.queue_submit(*self.queue.lock().unwrap(), &[info], batch.fence) }.unwrap();
    }

    /// Submits one command buffer, and returns a fence for it.
    pub fn submit(&self, cmd: Cmd) -> vk::Fence {
        let fence = self.fence("fence");
        self.submit_batch(Batch::of(&[cmd]).fence(fence));
        fence
    }

    /// Records, submits and waits.
    pub fn run(&self, body: impl FnOnce(Cmd)) {
        self.wait(self.submit(self.record(body)));
    }

    pub fn wait(&self, fence: vk::Fence) {
        unsafe { self.wait_for_fences(&[fence], true, PATIENCE_NS) }.unwrap();
    }

    pub fn wait_and_reset(&self, fence: vk::Fence) {
        self.wait(fence);
        unsafe { self.reset_fences(&[fence]) }.unwrap();
    }

    pub fn wait_queue_idle(&self) {
        unsafe { self.queue_wait_idle(*self.queue.lock().unwrap()) }.unwrap();
    }

    pub fn wait_timeline(&self, timeline: vk::Semaphore, value: u64) {
        let (semaphores, values) = ([timeline], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        unsafe { self.wait_semaphores(&info, PATIENCE_NS) }.unwrap();
    }

    pub fn signal_timeline(&self, timeline: vk::Semaphore, value: u64) {
        let info = vk::SemaphoreSignalInfo::default().semaphore(timeline).value(value);
        unsafe { self.signal_semaphore(&info) }.unwrap();
    }

    /// Asks until `done` says yes.
    pub fn poll(&self, mut done: impl FnMut() -> bool) {
        let start = std::time::Instant::now();
        while !done() {
            assert!(start.elapsed().as_nanos() < PATIENCE_NS.into(), "the GPU never finished");
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
    }

    pub fn fence(&self, name: &str) -> vk::Fence {
        self.own(name, unsafe { self.create_fence(&Default::default(), None) })
    }

    pub fn event(&self, name: &str) -> vk::Event {
        self.own(name, unsafe { self.create_event(&Default::default(), None) })
    }

    pub fn semaphore(&self, name: &str) -> vk::Semaphore {
        self.own(name, unsafe { self.create_semaphore(&Default::default(), None) })
    }

    pub fn timeline(&self, name: &str) -> vk::Semaphore {
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        self.own(name, unsafe { self.create_semaphore(&info, None) })
    }

    /// One timestamp query, ready to be written.
    pub fn timestamp_query(&self, name: &str) -> vk::QueryPool {
        let info =
            vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(1);
        let pool = self.own(name, unsafe { self.create_query_pool(&info, None) });
        unsafe { self.reset_query_pool(pool, 0, 1) };
        pool
    }
}
