layout(local_size_x = 64) in;
layout(binding = 0) buffer Grid { uint cells[]; };
layout(push_constant) uniform Constants { uint steps; };

void main() {
    uint cell = gl_LocalInvocationIndex;
    for (uint step = 0; step < steps; step++) {
        cells[cell] = cells[cell] * 3 + step;
    }
}
