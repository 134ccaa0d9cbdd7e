// Projects a caster, as the sun sees it, into one cascade.
layout(push_constant) uniform Cascade { float radius; };
layout(location = 0) in vec4 position;

void main() {
    gl_Position = vec4(position.xy / radius, 1 - position.z, 1);
}
