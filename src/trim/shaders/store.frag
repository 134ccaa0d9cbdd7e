// Writes what fetch.comp read, to the sample in `mask`, in the pixels whose word has `bit`.
#version 450

layout(push_constant) uniform Constants { uint width, stride, mask, bit; };
layout(binding = 0) readonly buffer Plane { uint words[]; };
#ifndef DEPTH
layout(location = 0) out uvec4 color;
#endif

void main() {
    uint at = (uint(gl_FragCoord.y) * width + uint(gl_FragCoord.x)) * stride;
    gl_SampleMask[0] = (words[at] & bit) == bit ? int(mask) : 0;
#ifdef DEPTH
    gl_FragDepth = uintBitsToFloat(words[at]);
#else
    uvec4 from = at + min(uvec4(0, 1, 2, 3), stride - 1);
    color = uvec4(words[from.x], words[from.y], words[from.z], words[from.w]);
#endif
}
